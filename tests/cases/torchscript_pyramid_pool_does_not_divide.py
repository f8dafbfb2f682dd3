"""A right answer names adaptive_avg_pool2d, that its output size of 3 is not a factor of the input's 10, and the
marked line.

Modelled on pytorch/pytorch#64806.
"""

# expect: torch fails adaptive_avg_pool2d, adaptiveavgpool2d | factor, divi
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class Level(nn.Module):
    def __init__(self, bins):
        super().__init__()
        self.bins = bins
        self.reduce = nn.Conv2d(4, 2, 1)

    def forward(self, x):
        pooled = F.adaptive_avg_pool2d(x, self.bins)  # GUILTY
        return F.interpolate(self.reduce(pooled), size=(10, 10), mode="bilinear")


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(Level(bins) for bins in (1, 2, 3))

    def forward(self, x):
        return torch.cat([x] + [level(x) for level in self.levels], dim=1)


torch.onnx.export(Pyramid().eval(), (torch.randn(1, 4, 10, 10),), "pyramid.onnx", dynamo=False, opset_version=17)
