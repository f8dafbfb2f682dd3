"""A right answer names grid_sample, whose grid TVM reads as channels first, so it samples other points, and the
marked line. Fix: gather the four neighbours of each point and blend them by hand.
"""

# expect: converters differs grid_sample | mismatch
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Glimpse(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.look = nn.Conv2d(3, 6, 3, padding=1), nn.Conv2d(6, 2, 4, stride=4)
        self.head = nn.Linear(24, 4)

    def forward(self, x):
        x = self.features(x).relu()
        grid = (3 * self.look(x)).tanh().permute(0, 2, 3, 1)
        seen = F.grid_sample(x, grid, align_corners=True)  # GUILTY
        return self.head(seen.flatten(1))


torch.manual_seed(0)
model = Glimpse().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
module = from_exported_program(torch.export.export(model, (x,)))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
