"""A right answer names the convolution of a one-channel channels-last input, that the delegate's output cannot be resized at run time, and the marked line. After executorch 19153, which is open. Fix: `x = self.first(grey.flatten().view(1, 1, 9, 7))`"""

# expect: converters fails convolution, conv2d, dim_order | resize
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Luma(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Conv2d(1, 6, 1)

    def forward(self, grey):
        x = self.first(grey)  # GUILTY
        return x.relu()


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(6, 6, 3, padding=1)

    def forward(self, x):
        return x + F.silu(self.conv(x))


torch.manual_seed(0)
model = nn.Sequential(Luma(), Residual(), Residual(), nn.Conv2d(6, 2, 1)).eval()
inputs = (torch.randn(1, 1, 9, 7).to(memory_format=torch.channels_last),)
model(*inputs)
exported = torch.export.export(model, inputs)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
result = program.load_method("forward").execute(list(inputs))[0]
print(result.shape)
