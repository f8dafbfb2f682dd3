"""A right answer names avg_pool2d, whose divisor_override TVM ignores, a mismatch, and the marked line. After tvm 14795, which is open. Fix: `counts = F.avg_pool2d(density, 4) * 16`"""

# expect: converters differs avg_pool2d | mismatch
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


def count_per_cell(density):
    counts = F.avg_pool2d(density, 4, divisor_override=1)  # GUILTY
    return counts.flatten(1)


class Crowd(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()
        )
        self.density = nn.Conv2d(8, 1, 1)
        self.calibrate = nn.Linear(4, 4)

    def forward(self, image):
        x = self.front(image)
        x = x + F.avg_pool2d(x, 3, stride=1, padding=1)
        counts = count_per_cell(self.density(x).sigmoid())
        return counts + self.calibrate(counts).tanh()


torch.manual_seed(0)
model = Crowd().eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
built = tvm.compile(from_exported_program(torch.export.export(model, inputs)), target="llvm")
machine = tvm.relax.VirtualMachine(built, tvm.cpu())
result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])[0].numpy()
print(result.shape)
