"""A right answer names the amax over the whole tensor, whose ONNX function requires a dim, and gives the marked
line. No public report. Fix: `loudest = level.max()`
"""

# expect: torch fails amax | required parameter, is not provided
import torch
import torch.nn.functional as F
from torch import nn


class LogMel(nn.Module):
    def __init__(self):
        super().__init__()
        self.mel, self.conv = nn.Parameter(torch.rand(6, 12)), nn.Conv1d(6, 8, 3, padding=1)

    def forward(self, power):
        level = (self.mel @ power).clamp(min=1e-10).log10()
        loudest = level.amax()  # GUILTY
        level = (torch.maximum(level, loudest - 8) + 4) / 4
        return F.gelu(self.conv(level)).amax(dim=-1)


def export(model, power):
    frames = torch.export.Dim("frames", min=4, max=3000)
    return torch.onnx.export(model, (power,), dynamic_shapes=({2: frames},), dynamo=True)


model, power = LogMel().eval(), torch.rand(1, 12, 20)
model(power)
export(model, power)
