"""A right answer names the view to another dtype, which the trace records as a view with an int that alias analysis has no schema for, and gives the marked line. No public report. Fix: `exponent = peak.log2().floor().int()`"""

# expect: torch fails view | alias_analysis, alias analysis, internal assert, special case
import torch
from torch import nn


class BlockFloat(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 32), nn.Linear(32, 4)

    def forward(self, x):
        blocks = self.first(x).relu().view(-1, 4, 8)
        peak = blocks.abs().amax(-1, keepdim=True) + 1e-6
        exponent = peak.view(torch.int32) // 2**23 - 127  # GUILTY
        scale = torch.pow(2.0, exponent.float() - 3)
        blocks = (blocks / scale).round() * scale
        return self.second(blocks.view(-1, 32))


torch.manual_seed(0)
model = BlockFloat().eval()
inputs = (torch.randn(3, 6),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=False)
