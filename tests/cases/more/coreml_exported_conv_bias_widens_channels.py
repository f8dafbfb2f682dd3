"""A right answer names the add that broadcasts a one-channel convolution to four thresholds, which the fuse_conv_bias pass folds into a bias of the wrong length, and gives the marked line. No public report. Fix: `logits = score.expand(-1, 4, -1, -1).contiguous() + self.cuts`"""

# expect: converters fails add, conv | bias values, output channels, fuse_conv_bias
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class OrdinalHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.score = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 1, 1)
        self.shift = nn.Parameter(torch.randn(1, 8, 1, 1))
        self.cuts = nn.Parameter(torch.linspace(-1, 1, 4).view(1, 4, 1, 1))

    def forward(self, x):
        y = self.mix(x) + self.shift
        x = x + F.silu(y)
        score = self.score(x)
        logits = score + self.cuts  # GUILTY
        grade = logits.sigmoid().sum(1)
        return grade + 1


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), OrdinalHead()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
ct.convert(torch.export.export(model, inputs).run_decompositions({}))
