"""A right answer names the softmax over the slots, which Inductor fuses into ordinary attention over the last axis, and
the marked line. From a sweep.

Fix: `(q @ k.transpose(-2, -1) / 2.0).log_softmax(-2).exp() @ v` in place of `(q @ k.transpose(-2, -1) /
2.0).softmax(-2) @ v`.

Model-labelled.
"""

# expect: torch differs softmax, attention, sdpa, sfdp
import torch
from torch import nn


def split(x):
    return x.unflatten(-1, (2, 8)).transpose(1, 2)


class Slots(nn.Module):
    def __init__(self):
        super().__init__()
        self.slots = nn.Parameter(torch.randn(1, 4, 16))
        self.embed, self.key, self.value = nn.Linear(6, 16), nn.Linear(16, 16), nn.Linear(16, 16)
        self.norm, self.kind = nn.LayerNorm(16), nn.Linear(16, 5)

    def forward(self, patches):
        x = self.norm(self.embed(patches))
        q = split(self.slots.repeat(patches.shape[0], 1, 1))
        k, v = split(self.key(x)), split(self.value(x))
        claimed = (q @ k.transpose(-2, -1) / 2.0).softmax(-2) @ v  # GUILTY
        slots = claimed.transpose(1, 2).flatten(2)
        return self.kind(slots).softmax(-1)


torch.manual_seed(0)
model = Slots().eval()
example = (torch.randn(2, 10, 6),)
model.requires_grad_(False)
compiled = torch.compile(model)
result = compiled(*example)
print("RESULT", result.shape)
