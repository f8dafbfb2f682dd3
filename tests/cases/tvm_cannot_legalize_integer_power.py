"""A right answer says that the import succeeds but tvm.compile cannot legalize power on integers, as it only applies
to floats, and gives the marked line.

Modelled on apache/tvm#19550.
"""

# expect: converters fails pow | float, integer, int64
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class Dequantize(nn.Module):
    def forward(self, mantissa, exponent):
        exponent = exponent.clamp(0, 7)
        scale = 2**exponent  # GUILTY
        return mantissa * scale.float()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.dequantize = Dequantize()
        self.head = nn.Linear(8, 2)

    def forward(self, mantissa, exponent):
        return self.head(self.dequantize(mantissa, exponent))


model = Net().eval()
inputs = (torch.randn(4, 8), torch.randint(0, 8, (4, 8)))
model(*inputs)
tvm.compile(from_exported_program(torch.export.export(model, inputs)), target="llvm")
