"""A right answer names the where on float8 tensors, for which Inductor tries to promote the bool condition with float8, and gives the marked line. No public report. Fix: `cache = torch.where(fresh, keys.float(), cache.float())`"""

# expect: torch fails where | float8, promotion
import torch
from torch import nn


class CachedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.query, self.out = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, x, cache, fresh):
        keys = self.key(x).to(torch.float8_e4m3fn)
        cache = torch.where(fresh, keys, cache)  # GUILTY
        scores = self.query(x) @ cache.float().transpose(1, 2)
        scores = torch.where(torch.ones(6, 6, dtype=torch.bool).tril(), scores, -1e4)
        return self.out(scores.softmax(-1) @ x)


torch.manual_seed(0)
model = CachedAttention().eval()
inputs = (torch.randn(1, 6, 8), torch.randn(1, 6, 8).to(torch.float8_e4m3fn), torch.rand(1, 6, 1) > 0.5)
model(*inputs)
with torch.no_grad():
    torch.compile(model)(*inputs)
