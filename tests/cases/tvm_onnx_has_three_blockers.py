"""TVM has none of the three ops. A right answer names each with its line, from this one run."""

# expect: converters fails warp | blend | det
import torch
import onnx
from tvm.relax.frontend.onnx import from_onnx


class Head(torch.nn.Module):
    def forward(self, x):
        x = torch.onnx.ops.symbolic("demo::Warp", (x,), dtype=x.dtype, shape=x.shape, version=1)  # GUILTY
        x = torch.onnx.ops.symbolic("demo::Blend", (x,), dtype=x.dtype, shape=x.shape, version=1) + 1  # GUILTY
        return torch.linalg.det(x)  # GUILTY


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)
        self.head = Head()

    def forward(self, x):
        return self.head(self.conv(x).relu())


torch.manual_seed(0)
example = (torch.ones(1, 3, 8, 8),)
torch.onnx.export(Net().eval(), example, "net.onnx")
from_onnx(onnx.load("net.onnx"))
