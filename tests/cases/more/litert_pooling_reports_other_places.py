"""A right answer names the max pool whose indices are wrong in LiteRT, though its values are right, and the marked line.
From a sweep.

Fix: take `F.pixel_unshuffle(heat[:, :, None], 4).max(2)` and turn its index within each cell into a place.

Model-labelled.
"""

# expect: converters differs max_pool, maxpool
import torch
import litert_torch
import torch.nn.functional as F
from torch import nn


class Corners(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.heat = nn.Conv2d(1, 8, 3, padding=1), nn.Conv2d(8, 2, 3, padding=1)

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 2)
        heat = self.heat(x).sigmoid()
        strength, place = F.max_pool2d(heat, 4, return_indices=True)  # GUILTY
        row = (place.float() / 8).floor()
        column = place.float() - row * 8
        return torch.stack([strength, row / 8, column / 8], -1).flatten(1, 3)


torch.manual_seed(0)
model = Corners().eval()
example = (torch.randn(1, 1, 16, 16),)
edge = litert_torch.convert(model, example)
result = edge(*example)
print("RESULT", result.shape)
