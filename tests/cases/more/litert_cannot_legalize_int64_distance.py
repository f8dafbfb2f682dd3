"""A right answer says that the converter cannot legalize tfl.abs on the int64 differences of positions, and gives the
marked line.
"""

# expect: converters fails abs | i64, int64, legalize
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class RelativeAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(8, 24)
        self.out = nn.Linear(8, 8)

    def forward(self, x, positions):
        query, key, value = self.qkv(x).chunk(3, -1)
        offsets = positions[:, :, None] - positions[:, None, :]
        distance = offsets.abs()  # GUILTY
        scores = query @ key.transpose(1, 2) / 8**0.5
        weights = (scores - 0.25 * distance.float()).softmax(-1)
        return self.out(weights @ value)


model = RelativeAttention().eval()
example = (torch.randn(1, 6, 8), torch.arange(6)[None])
model(*example)
litert_torch.convert(model, example)
