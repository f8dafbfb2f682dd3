"""A right answer names the nearest resize of the marked line: with a factor of 1.4 TVM picks other pixels than torch.
Fix: pick the rows and columns with index_select, at `(torch.arange(11.0) / 1.4).long()`.
"""

# expect: converters differs interpolate, upsample, resize | mismatch
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Zoom(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 3, 3, padding=1)

    def forward(self, x):
        x = self.encode(x).relu()
        x = F.interpolate(x, scale_factor=1.4, mode="nearest")  # GUILTY
        return self.decode(x).tanh()


torch.manual_seed(0)
model = Zoom().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
module = from_exported_program(torch.export.export(model, (x,)))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
