"""A right answer names the amax of a uint8 image, whose reduction body is a maximum that LiteRT cannot legalise for
unsigned bytes, and gives the marked line. No public report. Fix: `value = image.float().amax(1, keepdim=True)`
"""

# expect: converters fails amax, maximum, reduce_max | ui8, failed to legalize
import tempfile

import torch
from torch import nn

# isort: split
import litert_torch


class LowLight(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.curve = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(8, 3, 3, padding=1)

    def forward(self, image):
        rgb = image.float() / 255
        value = image.amax(1, keepdim=True)  # GUILTY
        x = self.first(torch.cat([rgb, value.float() / 255], 1)).relu()
        lifted = rgb + self.curve(x).tanh() * rgb * (1 - rgb)
        return lifted / lifted.amax((2, 3), keepdim=True)


def ship(model, sample, folder):
    litert_torch.convert(model, sample).export(f"{folder}/enhance.tflite")
    return litert_torch.load(f"{folder}/enhance.tflite")


model, sample = LowLight().eval(), (torch.randint(256, (1, 3, 8, 8), dtype=torch.uint8),)
model(*sample)
with tempfile.TemporaryDirectory() as folder:
    ship(model, sample, folder)(*sample)
