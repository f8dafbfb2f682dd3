"""A right answer says that the converter cannot legalize tfl.batch_matmul, as both operands are int64, and gives the
marked line.
"""

# expect: converters fails matmul, bmm | i64, int64, legaliz
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class MaskMerger(nn.Module):
    def __init__(self):
        super().__init__()
        self.masks = nn.Conv2d(8, 5, 1)
        self.score = nn.Linear(64, 1)

    def forward(self, features):
        logits = self.masks(features).flatten(2)
        inside = (logits > 0).long()
        overlap = inside @ inside.transpose(1, 2)  # GUILTY
        share = (overlap.float() / 64).softmax(-1)
        return self.score(share @ logits).sigmoid()


model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), MaskMerger()).eval()
image = torch.randn(2, 3, 8, 8)
model(image)
litert_torch.convert(model, (image,))(image)
