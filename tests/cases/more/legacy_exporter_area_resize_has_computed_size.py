"""A right answer names the area interpolation, traced as adaptive pooling with an output size that is not constant,
and gives the marked line. No public report. Fix: `small = F.avg_pool2d(x, 2)`
"""

# expect: torch fails interpolate, adaptive_avg_pool, adaptive pooling | not constant
import tempfile

import torch
import torch.nn.functional as F
from torch import nn


class TwoScales(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.coarse = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.out = nn.Conv2d(8, 3, 1)

    def forward(self, image):
        x = self.stem(image).relu()
        x = x * F.adaptive_avg_pool2d(x, 1).sigmoid()
        small = F.interpolate(x, scale_factor=0.5, mode="area")  # GUILTY
        large = F.interpolate(self.coarse(small).relu(), scale_factor=2.0, mode="bilinear")
        return image + self.out(x + large)


@torch.no_grad()
def export(model, image, path):
    model(image)
    axes = {"image": {2: "height", 3: "width"}}
    torch.onnx.export(model, (image,), path, dynamo=False, input_names=["image"], dynamic_axes=axes)


with tempfile.TemporaryDirectory() as folder:
    export(TwoScales().eval(), torch.randn(1, 3, 16, 16), f"{folder}/scales.onnx")
