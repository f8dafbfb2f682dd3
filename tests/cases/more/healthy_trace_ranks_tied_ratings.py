"""Nothing is wrong: many rounded ratings tie, the sort is stable, and the trace gives the same order as torch.

Model-labelled.
"""

# expect: torch healthy
import torch
from torch import nn


class Shelf(nn.Module):
    def __init__(self):
        super().__init__()
        self.rate = nn.Sequential(nn.Linear(6, 12), nn.ReLU(), nn.Linear(12, 1))

    def forward(self, products):
        assert products.shape[-1] == 6, "expected six features"
        stars = (self.rate(products).squeeze(-1).sigmoid() * 10).round() / 2
        stars = stars.masked_fill(products[..., 0] < -1, 0.0)
        return stars.sort(dim=1, descending=True, stable=True).indices[:, :5]


torch.manual_seed(0)
model = Shelf().eval()
example = (torch.randn(2, 12, 6),)
torch.jit.trace(model, example).save("shelf.pt")
loaded = torch.jit.load("shelf.pt")
requests = [example, (torch.randn(5, 20, 6),), (torch.zeros(1, 7, 6),)]
for inputs in requests:
    result = loaded(*inputs)
    print("RESULT", result.shape)
