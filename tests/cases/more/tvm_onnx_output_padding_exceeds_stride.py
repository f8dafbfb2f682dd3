"""A right answer names the dilated transposed convolution whose output padding is not less than its stride, and
gives the marked line. No public report. Fix: `x = F.conv_transpose2d(x, self.grow.weight, self.grow.bias,
dilation=2)`
"""

# expect: converters fails conv_transpose, convtranspose, conv2d_transpose, conv2dtranspose | output padding less than
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.seed, self.up = nn.Linear(8, 128), nn.ConvTranspose2d(8, 8, 3, 2, 1, output_padding=1)
        self.grow = nn.ConvTranspose2d(8, 4, 3, dilation=2, output_padding=1)
        self.norm, self.out = nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1)

    def forward(self, code):
        x = self.seed(code).relu().view(1, 8, 4, 4)
        x = F.leaky_relu(self.up(x), 0.2)
        x = self.grow(x)  # GUILTY
        return self.out(self.norm(x).relu_()).tanh()


decoder, code = Decoder().eval(), torch.randn(1, 8)
decoder(code)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(decoder, (code,), f"{folder}/decoder.onnx", dynamo=True, input_names=["code"])
    module = from_onnx(onnx.load(f"{folder}/decoder.onnx"), shape_dict={"code": [1, 8]})
machine = relax.VirtualMachine(tvm.compile(relax.get_pipeline("zero")(module), target="llvm"), tvm.cpu())
machine["main"](tvm.runtime.tensor(code.numpy()))
