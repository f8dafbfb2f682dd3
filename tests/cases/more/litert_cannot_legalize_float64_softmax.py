"""A right answer says that the converter's passes fail to legalize a softmax (its reduce_max) computed in float64,
and gives the marked line.
"""

# expect: converters fails softmax, reduce_max | f64, float64, double
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class AttentionPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(16, 1)

    def forward(self, x):
        scores = self.score(x).squeeze(-1)
        weights = scores.double().softmax(-1).float()  # GUILTY
        return (x * weights.unsqueeze(-1)).sum(1)


model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), AttentionPool(), nn.Linear(16, 3)).eval()
example = torch.randn(2, 10, 8)
model(example)
litert_torch.convert(model, (example,))
