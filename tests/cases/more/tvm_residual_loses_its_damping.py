"""A right answer names the addition whose alpha TVM ignores, and the marked line. From a sweep.

Fix: `x + 0.2 * detail` in place of `torch.add(x, detail, alpha=0.2)`.

Model-labelled.
"""

# expect: converters differs add, alpha
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Dense(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(16, 8, 3, padding=1)

    def forward(self, x):
        grown = F.leaky_relu(self.first(x), 0.2)
        detail = self.second(torch.cat([x, grown], 1))
        return torch.add(x, detail, alpha=0.2)  # GUILTY


class Sharpen(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.block = nn.Conv2d(3, 8, 3, padding=1), Dense()
        self.trunk, self.out = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 12, 3, padding=1)

    def forward(self, image):
        x = self.stem(image)
        x = torch.add(x, self.trunk(self.block(x)))
        return F.pixel_shuffle(self.out(x.relu()), 2)


torch.manual_seed(0)
model = Sharpen().eval()
example = (torch.randn(1, 3, 8, 8),)
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in example])[0].numpy()
print("RESULT", result.shape)
