"""A right answer says that TVM makes the divisor of the marked floor division an int32 constant, which does not match
the float tensor. Fix: `torch.floor(position / 8)`.
"""

# expect: converters fails floor_divide, div | dtype, datatype, int32, type
import torch
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Locator(nn.Module):
    def __init__(self):
        super().__init__()
        self.locate = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 2), nn.Sigmoid())
        self.refine = nn.Linear(4, 2)

    def forward(self, x):
        position = self.locate(x) * 64
        cell = torch.div(position, 8, rounding_mode="floor")  # GUILTY
        return self.refine(torch.cat([cell, position - cell * 8], 1))


torch.manual_seed(0)
model = Locator().eval()
x = torch.randn(4, 10)
model(x)
module = from_exported_program(torch.export.export(model, (x,)))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
