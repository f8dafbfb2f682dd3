"""A right answer names the cumsum with an integer dtype over a constant tensor: torch truncates each term first, and
Inductor's shortcut does not. It names the marked line. From a sweep.

Fix: `hops.floor().cumsum(0)` in place of `hops.cumsum(0, dtype=torch.int64)`.

Model-labelled.
"""

# expect: torch differs cumsum
import torch
from torch import nn


class Prosody(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.pitch, self.out = nn.Linear(8, 12), nn.Linear(12, 1), nn.Linear(12, 4)
        self.register_buffer("rates", torch.logspace(0, -1, 12))
        self.hop = 2.5

    def forward(self, phones):
        x = self.encode(phones).tanh()
        contour = self.pitch(x).cumsum(1) * 0.1
        hops = torch.full((phones.shape[1],), self.hop)
        frames = hops.cumsum(0, dtype=torch.int64)  # GUILTY
        timing = (frames[:, None] * self.rates).sin()
        return self.out(x + timing + contour)


torch.manual_seed(0)
model = Prosody().eval()
example = (torch.randn(2, 9, 8),)
model.requires_grad_(False)
compiled = torch.compile(model)
result = compiled(*example)
print("RESULT", result.shape)
