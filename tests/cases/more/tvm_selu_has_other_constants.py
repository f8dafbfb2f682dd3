"""A right answer names selu, which TVM computes with the wrong scale, and the marked line. From a sweep.

Fix: `1.050700987 * torch.where(x > 0, x, 1.673263242 * (x.exp() - 1))` in place of `F.selu(x)`.

Model-labelled.
"""

# expect: converters differs selu, aten.elu, elu.default
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Assay(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.Linear(10, 24), nn.Linear(24, 24), nn.Linear(24, 24)
        self.gate, self.out = nn.Linear(10, 24), nn.Linear(24, 4, bias=False)

    def forward(self, descriptors):
        x = F.gelu(self.first(descriptors))
        x = self.second(x)
        x = F.selu(x)  # GUILTY
        x = x * self.gate(descriptors).sigmoid()
        x = x + F.silu(self.third(x))
        return self.out(x)


torch.manual_seed(0)
model = Assay().eval()
example = (torch.randn(8, 10) * 2,)
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in example])[0].numpy()
print("RESULT", result.shape)
