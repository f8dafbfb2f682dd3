"""A right answer names the index_add into int64 counts with a float alpha, which eager accepts and the
decomposition refuses, and gives the marked line. No public report. Fix: `counts = counts.index_add(0, chosen, ones,
alpha=2)`
"""

# expect: torch fails index_add | cannot be safely cast
import torch
from torch import nn


class UsageCounter(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts = nn.Linear(8, 4), nn.Embedding(4, 8)

    def forward(self, tokens, counts):
        chosen = self.router(tokens).argmax(-1)
        ones = torch.ones_like(chosen)
        load = torch.zeros(4).index_add(0, chosen, ones.float(), alpha=0.5)
        counts = counts.index_add(0, chosen, ones, alpha=2.0)  # GUILTY
        return (tokens * self.experts(chosen)).tanh(), load / load.sum(), counts


model, inputs = UsageCounter().eval(), (torch.randn(6, 8), torch.zeros(4, dtype=torch.long))
model(*inputs)
model.compile(dynamic=True, options={"epilogue_fusion": False})
model(*inputs)
