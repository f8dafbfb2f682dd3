"""A right answer says that flatc cannot serialize the XNNPACK graph because the fill value of a constant pad is minus
infinity, and gives the marked line.
"""

# expect: converters fails pad | infinity, infinite, -inf
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

torch.manual_seed(0)


class PeakPicker(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Conv2d(8, 1, 3)

    def forward(self, x):
        heat = self.score(nn.functional.pad(x, (1, 1, 1, 1)))
        padded = nn.functional.pad(heat, (0, 1, 0, 1), value=float("-inf"))  # GUILTY
        return heat, nn.functional.max_pool2d(padded, 2, stride=1)


model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), PeakPicker()).eval()
example = torch.randn(1, 3, 16, 16)
model(example)
program = torch.export.export(model, (example,))
to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
