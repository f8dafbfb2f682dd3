"""A right answer names rsub, whose alpha TVM gets wrong, and the marked line. Fix: `keep = 1 - 0.25 * gate`."""

# expect: converters differs rsub, alpha, sub
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class LeakyGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.value = nn.Linear(6, 8)
        self.gate = nn.Linear(6, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        gate = self.gate(x).sigmoid()
        keep = torch.rsub(gate, 1.0, alpha=0.25)  # GUILTY
        return self.head(self.value(x) * keep)


torch.manual_seed(0)
model = LeakyGate().eval()
x = torch.randn(4, 6)
model(x)
library = tvm.compile(from_exported_program(torch.export.export(model, (x,))), target="llvm")
machine = tvm.relax.VirtualMachine(library, tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
