"""A right answer says that XNNPACK's ChannelsLastTaggedReshapePass cannot make the input of prelu NHWC, as it is not
4D, and gives the marked line.
"""

# expect: converters fails prelu | nhwc, channelslast, 4d
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

torch.manual_seed(0)


class Bottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Linear(16, 8)
        self.act = nn.PReLU()
        self.up = nn.Linear(8, 16)

    def forward(self, x):
        hidden = self.down(x)
        hidden = self.act(hidden)  # GUILTY
        return x + self.up(hidden)


model = nn.Sequential(nn.Linear(4, 16), Bottleneck()).eval()
features = torch.randn(1, 10, 4)
model(features)
program = torch.export.export(model, (features,))
to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
