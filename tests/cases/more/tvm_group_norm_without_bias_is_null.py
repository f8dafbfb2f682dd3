"""A right answer names the group_norm that has a weight but no bias, which leaves a null argument in the Relax call, and gives the marked line. No public report. Fix: `y = F.group_norm(y, 2, self.gain, torch.zeros(8))`"""

# expect: converters fails group_norm, groupnorm | null pointer
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class ResBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.norm = nn.GroupNorm(2, 8)
        self.gain = nn.Parameter(torch.ones(8))

    def forward(self, x):
        y = self.norm(self.first(x))
        y = self.second(F.silu(y))
        y = F.group_norm(y, 2, self.gain)  # GUILTY
        return F.silu(x + y)


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), ResBlock(), nn.Conv2d(8, 3, 1)
).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
module = from_exported_program(torch.export.export(model, inputs))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])
