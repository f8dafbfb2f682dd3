"""A right answer names the max_pool2d called with no stride, an argument that the XNNPACK partitioner reads by position though the node lacks it, and gives the marked line. No public report. Fix: `x = F.max_pool2d(x, 2, 2)`"""

# expect: converters fails max_pool2d, maxpool2d | index out of range, indexerror, stride
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Keypoints(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.mix, self.heat = (
            nn.Conv2d(3, 8, 3, padding=1),
            nn.Conv2d(8, 8, 3, padding=1),
            nn.Conv2d(8, 4, 1),
        )

    def forward(self, image):
        x = self.first(image).relu()
        x = F.max_pool2d(x, 3, 2, 1)
        x = self.mix(x).relu()
        x = F.max_pool2d(x, 2)  # GUILTY
        heat = self.heat(x).sigmoid()
        peaks = F.max_pool2d(heat, 3, 1, 1)
        kept = heat * (peaks == heat).float()
        return kept.flatten(2).amax(2)


torch.manual_seed(0)
model = Keypoints().eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
exported = torch.export.export(model, inputs)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute(list(inputs))
