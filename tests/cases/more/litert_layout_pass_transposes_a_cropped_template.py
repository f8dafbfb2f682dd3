"""A right answer names the depthwise convolution whose kernel is cut from a feature map, which the layout pass
transposes wrongly, and gives the marked line. No public report. Fix: `response = F.conv2d(search,
template.flatten().view(4, 1, 3, 3), groups=4)`
"""

# expect: converters fails conv2d, conv, convolution | channels instead, expected input
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.search, self.head = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 1, 1)

    def forward(self, frame, exemplar):
        search = self.search(frame - 0.5).relu()
        template = exemplar[0, :, None, :3, :3]
        response = F.conv2d(search, template, groups=4)  # GUILTY
        score = self.head(response * 0.1).flatten(1)
        return score.softmax(-1)


model, sample = Tracker().eval(), (torch.rand(1, 3, 8, 8), torch.randn(1, 4, 5, 5))
with torch.no_grad():
    model(*sample)
    edge = litert_torch.convert(model, sample)
print(edge(*sample).shape)
