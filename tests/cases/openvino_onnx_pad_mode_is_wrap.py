"""A right answer says that OpenVINO's ONNX frontend does not support Pad in wrap mode, which is how a circular pad is
exported, and gives the marked line.
"""

# expect: converters fails pad | wrap, circular
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class ContourBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.ring = nn.Conv1d(8, 8, 5)
        self.mix = nn.Conv1d(8, 8, 1)

    def forward(self, x):
        closed = nn.functional.pad(x, (2, 2), mode="circular")  # GUILTY
        y = self.ring(closed).relu()
        return x + self.mix(y)


model = nn.Sequential(nn.Conv1d(2, 8, 1), ContourBlock(), nn.Conv1d(8, 2, 1)).eval()
example = torch.randn(1, 2, 32)
model(example)
torch.onnx.export(model, (example,), "contour.onnx")
ov.convert_model("contour.onnx")
