"""A right answer says that OpenVINO's ONNX frontend converts GridSample only for 4D input, while this volume is 5D,
and gives the marked line.

Modelled on openvinotoolkit/openvino#37770.
"""

# expect: converters fails gridsample, grid_sample | 4d, 5d, rank
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class Warp(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow = nn.Conv3d(2, 3, 3, padding=1)

    def forward(self, volume):
        grid = self.flow(volume).tanh().permute(0, 2, 3, 4, 1)
        warped = nn.functional.grid_sample(volume, grid, align_corners=True)  # GUILTY
        return warped - volume


model = nn.Sequential(nn.Conv3d(1, 2, 1), Warp()).eval()
scan = torch.randn(1, 1, 4, 8, 8)
model(scan)
torch.onnx.export(model, (scan,), "warp.onnx")
ov.convert_model("warp.onnx")
