"""A right answer names the sum with an integer dtype, where torch truncates each term and LiteRT only the total, and the
marked line. From a sweep.

Fix: `packs.floor().sum(1)` in place of `packs.sum(1, dtype=torch.int32)`.

Model-labelled.
"""

# expect: converters differs sum
import torch
import litert_torch
from torch import nn


class Orders(nn.Module):
    def __init__(self):
        super().__init__()
        self.demand = nn.Sequential(nn.Linear(5, 12), nn.ReLU(), nn.Linear(12, 3))
        self.register_buffer("price", torch.tensor([2.0, 3.5, 1.25]))

    def forward(self, days):
        packs = self.demand(days).sigmoid() * 5
        wanted = packs.sum(1)
        whole = packs.sum(1, dtype=torch.int32)  # GUILTY
        shipped = whole.float()
        return torch.stack([shipped * self.price, wanted - shipped], -1)


torch.manual_seed(0)
model = Orders().eval()
model.requires_grad_(False)
example = (torch.randn(4, 7, 5),)
edge = litert_torch.convert(model, example)
result = edge(*example)
print("RESULT", result.shape)
