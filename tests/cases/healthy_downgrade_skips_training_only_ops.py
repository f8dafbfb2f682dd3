"""A right answer reports no failure and no warning: the conversion to opset 17 succeeds, the unsupported svdvals
is only reached in training, and the model catches its own ImportError.
"""

# expect: torch healthy
import torch
import onnx
from onnxruntime import InferenceSession
from torch import nn

torch.manual_seed(0)


def activate(x):
    try:
        from house_fused_kernels import fast_relu
    except ImportError:
        return x.relu()
    return fast_relu(x)


class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

    def forward(self, x):
        x = activate(self.norm(self.conv(x)))
        if self.training:
            return x, torch.linalg.svdvals(self.conv.weight.flatten(1)).sum()
        return x


def main():
    image = torch.randn(1, 3, 8, 8)
    torch.onnx.export(Stem().eval(), (image,), "stem.onnx", opset_version=17, input_names=["image"])
    model = onnx.shape_inference.infer_shapes(onnx.load("stem.onnx"), strict_mode=True)
    assert model.opset_import[0].version == 17
    InferenceSession("stem.onnx").run(None, {"image": image.numpy()})


if __name__ == "__main__":
    main()
