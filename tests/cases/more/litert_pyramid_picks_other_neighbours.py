"""A right answer names the nearest-neighbour resize from 5 to 9, for which LiteRT picks other source pixels, and the
marked line. The exact doubling is right. From a sweep.

Fix: `middle[:, :, torch.arange(9) * 5 // 9][..., torch.arange(9) * 5 // 9]` in place of `F.interpolate(middle,
size=fine.shape[-2:], mode="nearest")`.

Model-labelled.
"""

# expect: converters differs nearest, interpolate, upsample, resize
import torch
import litert_torch
import torch.nn.functional as F
from torch import nn


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.middle = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, 2, 1)
        self.smooth, self.out = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 2, 1)

    def forward(self, image):
        fine = self.fine(image).relu()
        middle = self.middle(fine).relu()
        lifted = F.interpolate(middle, size=fine.shape[-2:], mode="nearest")  # GUILTY
        merged = self.smooth(fine + 2 * lifted).relu()
        return F.interpolate(self.out(merged), scale_factor=2.0, mode="nearest")


torch.manual_seed(0)
model = Pyramid().eval()
example = (torch.randn(1, 3, 9, 9),)
edge = litert_torch.convert(model, example)
result = edge(*example)
print("RESULT", result.shape)
