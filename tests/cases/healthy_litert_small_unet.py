"""A right answer is that nothing is wrong: the converted model agrees with torch."""

# expect: converters healthy
import litert_torch
import torch
import torch.nn.functional as F
from torch import nn


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU())
        self.middle = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.GELU())
        self.last = nn.Conv2d(16, 3, 1)

    def forward(self, image):
        skip = self.first(image)
        up = F.interpolate(self.middle(skip), scale_factor=2.0, mode="bilinear")
        return self.last(torch.cat([skip, up], 1)).softmax(1)


torch.manual_seed(0)
model = UNet().eval()
inputs = (torch.randn(1, 3, 12, 12),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
result = edge(*inputs)
print(result.shape)
