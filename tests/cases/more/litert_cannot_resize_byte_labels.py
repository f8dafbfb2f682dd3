"""A right answer names the nearest upsampling of a uint8 label map, whose tfl.resize_nearest_neighbor cannot be legalized, and gives the marked line. No public report. Fix: `labels = F.interpolate(labels.float(), scale_factor=2).to(torch.uint8)`"""

# expect: converters fails upsample_nearest, resize_nearest, interpolate | legalize, ui8, uint8
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.deeper = nn.Conv2d(8, 8, 3, 2, 1), nn.Conv2d(8, 8, 3, 2, 1)
        self.head = nn.Conv2d(8, 1, 1)

    def forward(self, x):
        half = self.down(x).relu()
        low = self.deeper(half).relu()
        low = F.interpolate(low, scale_factor=2)
        labels = (self.head(half + low) > 0).to(torch.uint8)
        labels = F.interpolate(labels, scale_factor=2)  # GUILTY
        return labels[:, 0]


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), Segmenter()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
edge(*inputs)
