"""A right answer names the tensor_split of which only the last piece is used, which converts but fails in compile_model with an output index out of range, and gives the marked line. No public report. Fix: `recent = x[..., 14:]`"""

# expect: converters fails tensor_split, split | out of range, m_outputs
import torch
from torch import nn

# isort: split
import openvino as ov


class Trend(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.gate, self.head = nn.Conv1d(2, 8, 3, padding=1), nn.Conv1d(8, 16, 1), nn.Linear(8, 3)

    def forward(self, signal):
        x = self.first(signal).relu()
        value, gate = self.gate(x).chunk(2, 1)
        x = value * gate.sigmoid()
        recent = x.tensor_split(3, -1)[2]  # GUILTY
        trend = recent.mean(-1) - x.mean(-1)
        return self.head(trend).softmax(-1)


torch.manual_seed(0)
model = Trend().eval()
inputs = (torch.randn(1, 2, 20),)
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU")
compiled([x.numpy() for x in inputs])
