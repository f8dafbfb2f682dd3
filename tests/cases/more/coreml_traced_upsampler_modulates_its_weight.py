"""A right answer names the transposed convolution whose weight is computed from the style, where Core ML for iOS 16
needs a constant, and gives the marked line. Follows apple/coremltools#853. Fix: `x = F.conv_transpose2d(x *
gain.view(1, 4, 1, 1), self.weight, stride=2)`
"""

# expect: converters fails conv_transpose, convtranspose, convolution | must be const
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class Synthesis(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.rgb = nn.ConvTranspose2d(4, 4, 2, 2), nn.Conv2d(6, 3, 1)
        self.affine, self.weight = nn.Linear(8, 4), nn.Parameter(torch.randn(4, 6, 2, 2))

    def forward(self, x, style):
        x = F.leaky_relu(self.first(x), 0.2)
        gain = self.affine(style) + 1
        weight = self.weight * gain.view(4, 1, 1, 1)
        x = F.conv_transpose2d(x, weight, stride=2)  # GUILTY
        x = x * torch.rsqrt(x.pow(2).mean(1, keepdim=True) + 1e-6)
        return self.rgb(F.leaky_relu(x, 0.2)).tanh()


def main():
    model, example = Synthesis().eval(), (torch.randn(1, 4, 4, 4), torch.randn(1, 8))
    with torch.no_grad():
        model(*example)
        traced = torch.jit.trace(model, example)
    inputs = [ct.TensorType(name, shape=t.shape) for name, t in zip(("seed", "style"), example)]
    ct.convert(traced, inputs=inputs, minimum_deployment_target=ct.target.iOS16, skip_model_load=True)


if __name__ == "__main__":
    main()
