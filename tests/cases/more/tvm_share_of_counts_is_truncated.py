"""A right answer names the true division of a whole-number tensor, which TVM does in whole numbers, and the marked line.
From a sweep.

Fix: `hour.float() / 24` in place of `hour / 24`.

Model-labelled.
"""

# expect: converters differs div
import math
import torch
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


def time_of_day(hour, harmonics):
    share = hour / 24  # GUILTY
    angle = share * harmonics
    return torch.cat([angle.sin(), angle.cos()], 1)


class Fare(nn.Module):
    def __init__(self):
        super().__init__()
        self.trip, self.time = nn.Linear(4, 12), nn.Linear(4, 12)
        self.register_buffer("harmonics", torch.tensor([2 * math.pi, 4 * math.pi]))
        self.out = nn.Sequential(nn.ReLU(), nn.Linear(12, 12), nn.ReLU(), nn.Linear(12, 2))

    def forward(self, trip, hour):
        return self.out(self.trip(trip / 2) + self.time(time_of_day(hour, self.harmonics)))


torch.manual_seed(0)
model = Fare().eval()
example = (torch.randn(6, 4), torch.randint(0, 24, (6, 1)))
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in example])[0].numpy()
print("RESULT", result.shape)
