"""A right answer names the masked_select with a mask of lower rank, which OpenVINO does not broadcast, and gives
the marked line. No public report. Fix: `kept = x.masked_select(live.expand_as(x))`
"""

# expect: converters fails masked_select, gathernd | out of bounds
import tempfile

import torch
from torch import nn

# isort: split
import openvino as ov


class LiveSensors(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.head = nn.Linear(8, 8), nn.Linear(4, 2)

    def forward(self, readings, health):
        x = self.mix(readings).tanh()
        live = health > 0.5
        x = x.masked_fill(x < -0.9, 0.0)
        kept = x.masked_select(live)  # GUILTY
        level = kept.view(1, 4, -1).abs().mean(-1)
        return self.head(level).softmax(-1)


model = LiveSensors().eval()
inputs = {"readings": torch.randn(1, 4, 8), "health": torch.tensor([1.0, 0, 1, 1, 0, 1, 1, 1])}
model(**inputs)
with tempfile.TemporaryDirectory() as folder:
    ov.save_model(ov.convert_model(model, example_input=inputs), f"{folder}/sensors.xml")
    request = ov.Core().compile_model(f"{folder}/sensors.xml", "CPU").create_infer_request()
    request.infer({name: value.numpy() for name, value in inputs.items()})
