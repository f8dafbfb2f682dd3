"""A right answer names the clamp of floats to an int64 tensor, which the frontend does not promote, and gives the
marked line. No public report. Fix: `corner = corner.clamp(max=size.float())`
"""

# expect: converters fails clamp, minimum, clip | same datatype
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class BoxDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.delta = nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, features, anchors, size):
        delta = self.delta(self.hidden(features).relu())
        extent = delta[:, 2:].clamp(max=4.0).exp() * 16
        origin = (anchors + delta[:, :2] * 16).clamp(min=0.0)
        corner = origin + extent
        corner = corner.clamp(max=size)  # GUILTY
        return torch.cat([origin, corner], 1)


def main():
    model = BoxDecoder().eval()
    example = (torch.randn(5, 8), torch.rand(5, 2) * 64, torch.tensor([64, 48]))
    with torch.no_grad():
        model(*example)
        exported = torch.export.export(model, example)
    module, _ = relax.frontend.detach_params(from_exported_program(exported, keep_params_as_input=True))
    tvm.compile(module, target="llvm")


if __name__ == "__main__":
    main()
