"""A right answer says that the import succeeds but LLVM code generation cannot add booleans, as cumsum keeps the bool
dtype of its mask, and gives the marked line.
"""

# expect: converters fails cumsum | bool, float
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class Positions(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(4, 8)

    def forward(self, x):
        valid = x[..., 0] > 0
        position = valid.cumsum(1)  # GUILTY
        return self.embed(x) + torch.sin(position.float() / 10).unsqueeze(-1)


model = nn.Sequential(Positions(), nn.ReLU(), nn.Linear(8, 2)).eval()
example = torch.randn(2, 6, 4)
model(example)
tvm.compile(from_exported_program(torch.export.export(model, (example,))), target="llvm")
