"""A right answer says that verify=True failed because onnxruntime has no Atan kernel for float64, and gives the
marked line. The script exits 0: torch only reports the failure.

Modelled on microsoft/onnxruntime#19414.
"""

# expect: torch fails atan | implementation, kernel, not_implemented
import torch
from torch import nn

torch.manual_seed(0)


class Heading(nn.Module):
    def forward(self, slope):
        return torch.atan(slope.double()).float()  # GUILTY


class Planner(nn.Module):
    def __init__(self):
        super().__init__()
        self.slope = nn.Linear(4, 1)
        self.heading = Heading()

    def forward(self, track):
        return {"heading": self.heading(self.slope(track)), "speed": track.abs().sum(-1)}


torch.onnx.export(Planner().eval(), (torch.randn(3, 4),), "planner.onnx", verify=True)
