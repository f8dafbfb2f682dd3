"""A right answer names the square of int32 offsets, which is lowered to a float64 pow that LiteRT cannot legalise,
and gives the marked line. No public report. Fix: `squared = offsets * offsets`
"""

# expect: converters fails pow | f64, failed to legalize
import torch
from torch import nn

# isort: split
import litert_torch


def squared_distance(pixels, click):
    offsets = pixels - click.unsqueeze(1)
    squared = offsets**2  # GUILTY
    return squared.float().sum(-1)


class ClickAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.head = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, features, pixels, click):
        keys = self.key(features).tanh()
        strength = (keys**2).sum(-1)
        weights = (strength - 0.01 * squared_distance(pixels, click)).softmax(-1)
        return self.head((weights.unsqueeze(-1) * keys).sum(1))


def main():
    model = ClickAttention().eval()
    sample = {
        "features": torch.randn(1, 9, 4),
        "pixels": torch.randint(32, (1, 9, 2), dtype=torch.int32),
        "click": torch.randint(32, (1, 2), dtype=torch.int32),
    }
    model(**sample)
    litert_torch.convert(model, sample_kwargs=sample)(**sample)


main()
