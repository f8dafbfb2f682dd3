"""A right answer says that the loop over the visits was unrolled for the example's five, so later visits are ignored, and
names the marked line.

Fix: `torch.jit.script(model)` in place of `torch.jit.trace(model, example)`.

Model-labelled.
"""

# expect: torch differs loop, unroll, iterat, constant, baked, trac, length
import torch
from torch import nn


class Patient(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.carry, self.out = nn.Linear(6, 10), nn.Linear(10, 10), nn.Linear(20, 2)

    def forward(self, visits):
        x = self.lift(visits).transpose(0, 1)
        summary = torch.zeros_like(x[0])
        for step in range(len(x)):  # GUILTY
            summary = torch.tanh(x[step] + self.carry(summary))
        usual = x.relu().mean(0)
        return self.out(torch.cat([summary, usual], 1))


torch.manual_seed(0)
model = Patient().eval()
example = (torch.randn(2, 5, 6),)
torch.jit.trace(model, example).save("patient.pt")
loaded = torch.jit.load("patient.pt")
requests = [(torch.randn(2, count, 6),) for count in (5, 9)]
for inputs in requests:
    result = loaded(*inputs)
    print("RESULT", result.shape)
