"""A right answer says that the Edge verifier rejects adaptive_max_pool2d, as it is not in the Core ATen opset, and
gives the marked line.
"""

# expect: converters fails adaptive_max_pool2d, adaptivemaxpool2d | core aten, opset
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

torch.manual_seed(0)


class ChannelAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Conv2d(8, 2, 1), nn.ReLU(), nn.Conv2d(2, 8, 1))
        self.average = nn.AdaptiveAvgPool2d(1)

    def forward(self, x):
        mean = self.average(x)
        peak = nn.functional.adaptive_max_pool2d(x, 1)  # GUILTY
        return x * torch.sigmoid(self.mlp(mean) + self.mlp(peak))


model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), ChannelAttention()).eval()
example = torch.randn(1, 3, 16, 16)
model(example)
program = torch.export.export(model, (example,))
to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
