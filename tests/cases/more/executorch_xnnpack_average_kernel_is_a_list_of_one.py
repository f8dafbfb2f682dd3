"""A right answer names the average pool whose kernel size is a list of one number, which the XNNPACK backend
indexes as a pair, and gives the marked line. No public report. Fix: `x = F.avg_pool2d(x, self.config["transition"]
* 2, stride=2, count_include_pad=False)`
"""

# expect: converters fails avg_pool2d, avg_pool, avgpool | index out of range, indexerror
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class Transition(nn.Module):
    def __init__(self):
        super().__init__()
        self.config = {"stem": [2, 2], "transition": [2]}
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 1)
        self.norm, self.head = nn.BatchNorm2d(8), nn.Linear(128, 5)

    def forward(self, x):
        x = self.first(x).relu_()
        x = F.avg_pool2d(x, self.config["stem"], stride=2, count_include_pad=False)
        x = x + F.hardswish(self.norm(self.second(x)))
        x = F.avg_pool2d(x, self.config["transition"], stride=2, count_include_pad=False)  # GUILTY
        return self.head(x.flatten(1)).softmax(-1)


model, inputs = Transition().eval(), (torch.randn(2, 3, 16, 16),)
with torch.no_grad():
    model(*inputs)
    program = torch.export.export(model, inputs, dynamic_shapes={"x": {0: torch.export.Dim("batch", max=8)}})
to_edge_transform_and_lower({"forward": program}, partitioner=[XnnpackPartitioner()]).to_executorch()
