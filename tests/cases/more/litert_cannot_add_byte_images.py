"""A right answer names the addition of two uint8 tensors, whose tfl.add cannot be legalized, and gives the marked
line. No public report. Fix: `overlay = (dimmed.int() + highlight.int()).to(torch.uint8)`
"""

# expect: converters fails add | legalize, ui8, uint8
import torch
from torch import nn

# isort: split
import litert_torch


class Highlighter(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.mask = nn.Conv2d(8, 3, 1)

    def forward(self, image):
        x = self.first(image + 0.5).relu()
        x = x + self.second(x).relu()
        highlight = (self.mask(x).sigmoid() * 127).to(torch.uint8)
        dimmed = (image * 127).to(torch.uint8)
        overlay = dimmed + highlight  # GUILTY
        return overlay, x.mean((2, 3)) + 1


def check(model, *inputs):
    with torch.no_grad():
        expected = model(*inputs)
    return expected, litert_torch.convert(model, inputs)(*inputs)


check(Highlighter().eval(), torch.rand(1, 3, 8, 8))
