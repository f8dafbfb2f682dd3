"""A right answer names the indexing with two index tensors on separated axes, whose shape arithmetic the ONNX
frontend cannot concatenate, and gives the marked line. No public report. Fix: `paired = x.permute(1, 3, 0,
2).reshape(32, 1, 8)[self.bands * 8 + self.slots]`
"""

# expect: converters fails index, concat, getitem | tuple of tensors
import tempfile

import torch
from torch import nn

# isort: split
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class PilotReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv2d(2, 4, 3, padding=1), nn.Linear(16, 2)
        self.register_buffer("bands", torch.tensor([0, 2, 3]))
        self.register_buffer("slots", torch.tensor([1, 4, 6]))

    def forward(self, grid):
        x = self.conv(grid).tanh()
        paired = x[:, self.bands, :, self.slots]  # GUILTY
        context = x.mean((1, 3))
        joined = torch.cat([paired.mean(0), context], -1)
        return self.head(joined.relu()).softmax(-1)


def import_model(model, grid, folder):
    path = f"{folder}/pilots.onnx"
    torch.onnx.export(model, (grid,), path, input_names=["grid"], opset_version=17, dynamo=False)
    return relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(path)))


model, grid = PilotReader().eval(), torch.randn(1, 2, 8, 8)
model(grid)
with tempfile.TemporaryDirectory() as folder:
    tvm.compile(import_model(model, grid, folder), target="llvm")
