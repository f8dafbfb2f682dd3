"""A right answer names the sort, which converts to a STABLEHLO_SORT that the interpreter has no kernel for, and gives the marked line. No public report. Fix: do without the sort, as in `ranked = votes`"""

# expect: converters fails sort | didn't find op, builtin opcode, registration failed
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


class Ensemble(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.vote = nn.Linear(6, 16), nn.Linear(16, 3)

    def forward(self, views):
        hidden = F.gelu(self.embed(views))
        votes = self.vote(hidden)
        best = votes.amax(1)
        ranked = votes.sort(dim=1, descending=True, stable=True).values  # GUILTY
        trimmed = ranked[:, 1:-1].mean(1)
        return (trimmed + 0.1 * best).softmax(-1)


torch.manual_seed(0)
model = Ensemble().eval()
inputs = (torch.randn(2, 8, 6),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
edge(*inputs)
