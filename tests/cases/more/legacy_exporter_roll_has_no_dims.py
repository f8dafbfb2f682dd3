"""A right answer names the roll with no dims, on which the symbolic function asserts that shifts and dims have one length, and gives the marked line. No public report. Fix: `previous = level.roll(1, 0)`"""

# expect: torch fails roll | len(shifts), len(dims)
import torch
from torch import nn


class SceneCuts(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.level = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 1, 1)

    def forward(self, x):
        shifted = x.roll((-2, -2), (2, 3))
        shifted = self.mix(shifted).relu()
        x = x + shifted.roll((2, 2), (2, 3))
        level = self.level(x).mean((1, 2, 3))
        previous = level.roll(1)  # GUILTY
        return (level - previous).abs().sigmoid()


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), SceneCuts()).eval()
inputs = (torch.randn(4, 3, 8, 8),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=False)
