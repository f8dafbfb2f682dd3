"""A right answer says that the in-place clamp on `.data` never reaches the converted graph, at the marked line. From a
sweep.

Fix: `growth = growth.clamp(-0.3, 0.3)` in place of `growth.data.clamp_(-0.3, 0.3)`.

Model-labelled.
"""

# expect: converters differs in-place, inplace, clamp, alias, mutat
import torch
import openvino as ov
from torch import nn


def decode(deltas, anchors):
    shift = deltas[:, :2].clamp(-1, 1)
    growth = deltas[:, 2:] * 2
    growth.data.clamp_(-0.3, 0.3)  # GUILTY
    centre = anchors[:, :2] + shift * anchors[:, 2:]
    extent = anchors[:, 2:] * growth.exp()
    return torch.cat([centre - extent / 2, centre + extent / 2], 1)


class Refiner(nn.Module):
    def __init__(self):
        super().__init__()
        self.deltas = nn.Sequential(nn.Linear(10, 16), nn.ReLU(inplace=True), nn.Linear(16, 4))

    def forward(self, regions, anchors):
        return decode(self.deltas(regions), anchors)


torch.manual_seed(0)
model = Refiner().eval()
example = (torch.randn(6, 10) * 3, torch.rand(6, 4) + 1)
converted = ov.convert_model(model, example_input=example)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled([x.numpy() for x in example])[0]
print("RESULT", result.shape)
