"""A right answer names the group norm of a channels-last tensor, where the portable kernel needs the default dim
order, and gives the marked line. No public report. Fix: `x = self.balance(frame.contiguous())`
"""

# expect: converters fails group_norm, groupnorm | dim order, dim_order
import tempfile
from pathlib import Path

import torch
from torch import nn

# isort: split
from executorch.exir import to_edge
from executorch.runtime import Runtime


class Exposure(nn.Module):
    def __init__(self):
        super().__init__()
        self.balance, self.norm = nn.GroupNorm(2, 4), nn.GroupNorm(2, 8)
        self.meter, self.head = nn.Linear(3, 8), nn.Linear(12, 2)

    def forward(self, frame, readings):
        context = self.norm(self.meter(readings).transpose(1, 2)).relu().mean(-1)
        frame = frame.clamp(0, 1).sqrt()
        x = self.balance(frame)  # GUILTY
        levels = x.contiguous().abs().mean((2, 3))
        return self.head(torch.cat([levels, context], 1)).tanh()


def run_on_device(path, inputs):
    return Runtime.get().load_program(path).load_method("forward").execute(inputs)


model = Exposure().eval()
inputs = (torch.rand(1, 4, 8, 8).to(memory_format=torch.channels_last), torch.randn(1, 5, 3))
model(*inputs)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "exposure.pte")
    path.write_bytes(to_edge(torch.export.export(model, inputs)).to_executorch().buffer)
    run_on_device(path, list(inputs))
