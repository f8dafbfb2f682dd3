"""A right answer names the dilated transposed convolution whose output_padding is not below its stride, for which the XNNPACK delegate cannot propagate shapes at run time, and gives the marked line. No public report. Fix: `x = F.pad(F.conv_transpose2d(x, self.spread.weight, self.spread.bias, dilation=2), (0, 1, 0, 1))`"""

# expect: converters fails convolution, conv_transpose, convtranspose, deconv | xnn_status_invalid_parameter, propagating input shapes, output_padding
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(8, 8, 3, stride=2)
        self.up = nn.ConvTranspose2d(8, 8, 3, stride=2, output_padding=1)
        self.spread = nn.ConvTranspose2d(8, 4, 3, dilation=2, output_padding=1)
        self.head = nn.Conv2d(4, 1, 1)

    def forward(self, skip):
        x = self.down(skip).relu()
        x = self.up(x)
        x = F.hardswish(x + skip)
        x = self.spread(x)  # GUILTY
        return self.head(x.relu()).sigmoid()


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), Decoder()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
exported = torch.export.export(model, inputs)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute(list(inputs))
