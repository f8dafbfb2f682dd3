"""A right answer names the cumsum of a channels-last tensor, whose portable kernel wants the same dim order for
input and output, and gives the marked line. Follows https://github.com/pytorch/executorch/issues/7444 (there with
another op). Fix: `depth = steps.contiguous().cumsum(1)`
"""

# expect: converters fails cumsum | dim order, dim_order
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class OrdinalDepth(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.bins = nn.Conv2d(8, 4, 3, padding=1)

    def forward(self, image, widths):
        edges = widths.abs().cumsum(0)
        x = self.first(image).relu()
        x = x + self.second(x).relu()
        steps = self.bins(x).sigmoid()
        depth = steps.cumsum(1)  # GUILTY
        return depth, edges


def run_on_device(model, *inputs):
    lowered = to_edge_transform_and_lower(torch.export.export(model, inputs)).to_executorch()
    program = Runtime.get().load_program(lowered.buffer)
    return program.load_method("forward").execute(inputs)


model = OrdinalDepth().eval()
image, widths = torch.rand(1, 3, 8, 8).to(memory_format=torch.channels_last), torch.randn(4)
model(image, widths)
run_on_device(model, image, widths)
