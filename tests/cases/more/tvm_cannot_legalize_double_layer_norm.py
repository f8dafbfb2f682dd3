"""A right answer says that the import succeeds but TVM's layer_norm supports only float32 and float16, while this one
is computed in float64, and gives the marked line.
"""

# expect: converters fails layer_norm, layernorm | float32, float64, double
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.up = nn.Linear(8, 16)
        self.down = nn.Linear(16, 8)

    def forward(self, x):
        hidden = self.up(self.norm(x)).relu()
        hidden = nn.functional.layer_norm(hidden.double(), (16,), eps=1e-12).float()  # GUILTY
        return x + self.down(hidden)


model = nn.Sequential(nn.Linear(4, 8), Block(), nn.Linear(8, 2)).eval()
example = torch.randn(2, 5, 4)
model(example)
tvm.compile(from_exported_program(torch.export.export(model, (example,))), target="llvm")
