"""A right answer names the in-place shift, which Inductor does while it still reads the same memory, and the marked line.

Follows pytorch 198270. Fix: `memory = torch.cat([memory[:1], memory[:-1]])`, out of place.
"""

# expect: torch differs copy, slice, in-place, mutat
import torch
from torch import nn


def remember(memory, slots, fresh):
    memory[slots] = fresh
    memory[1:] = memory[:-1].clone()  # GUILTY
    return memory


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(8, 8)

    def forward(self, memory, slots, seen):
        fresh = self.embed(seen).tanh()
        memory = remember(memory, slots, fresh)
        return fresh @ memory.T


torch.manual_seed(0)
model = Tracker().eval()
memory, slots, seen = torch.randn(6, 8), torch.tensor([0, 3]), torch.randn(2, 8)
with torch.no_grad():
    got = torch.compile(model)(memory.clone(), slots, seen)
    print("RESULT", (got - model(memory.clone(), slots, seen)).abs().max().item())
