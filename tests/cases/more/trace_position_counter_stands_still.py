"""A right answer says that the position, a Python integer, stops advancing in the trace, and names the marked line that
advances it.

Fix: pass the position in as a tensor. Deleting the marked line makes the two agree.

Model-labelled.
"""

# expect: torch differs state, attribute, position, counter, mutat, constant, baked
import copy
import torch
from torch import nn


class Clock(nn.Module):
    def __init__(self):
        super().__init__()
        self.position = 0
        self.register_buffer("rates", torch.logspace(0, -2, 6))

    def forward(self, x):
        angles = (torch.arange(4) + self.position)[:, None] * self.rates
        self.position += 4  # GUILTY
        return x + torch.cat([angles.sin(), angles.cos()], -1)


class Captions(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.clock, self.norm = nn.Embedding(30, 12), Clock(), nn.LayerNorm(12)
        self.out = nn.Sequential(nn.Linear(12, 24), nn.GELU(), nn.Linear(24, 30))

    def forward(self, ids):
        return self.out(self.norm(self.clock(self.words(ids))))


torch.manual_seed(0)
model = Captions().eval()
example = (torch.randint(0, 30, (1, 4)),)
reference = copy.deepcopy(model)
torch.jit.trace(model, example, check_trace=False).save("captions.pt")
loaded = torch.jit.load("captions.pt")
requests = [(torch.randint(0, 30, (1, 4)),) for _ in range(3)]
for inputs in requests:
    result = loaded(*inputs)
    expected = reference(*inputs)
    print("RESULT", (torch.as_tensor(result) - expected).abs().max().item())
