"""A right answer names the max pool of a three-dimensional heat map, where XNNPACK expects four axes, and gives the
marked line. No public report. Fix: `local = F.max_pool2d(heat[None], 3, 1, 1)[0]`
"""

# expect: converters fails max_pool2d, max_pool, maxpool | non-nhwc, channelslasttaggedreshapepass
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Keypoints(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.heat = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 4, 1)

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 2, 2)
        heat = self.heat(x).sigmoid()[0]
        local = F.max_pool2d(heat, 3, 1, 1)  # GUILTY
        peaks = heat * (local == heat)
        return {"peaks": peaks, "mass": peaks.sum((1, 2))}


model, image = Keypoints().eval(), torch.randn(1, 3, 16, 16)
with torch.no_grad():
    model(image)
    methods = {"detect": torch.export.export(model, (image,))}
program = to_edge_transform_and_lower(methods, partitioner=[XnnpackPartitioner()]).to_executorch()
