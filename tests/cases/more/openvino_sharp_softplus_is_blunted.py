"""A right answer names softplus, whose beta OpenVINO ignores, and the marked line. From a sweep.

Fix: `F.softplus(self.spread(x) * 4) / 4` in place of `F.softplus(self.spread(x), beta=4)`.

Model-labelled.
"""

# expect: converters differs softplus
import torch
import openvino as ov
import torch.nn.functional as F
from torch import nn


class Forecast(nn.Module):
    def __init__(self):
        super().__init__()
        self.read, self.hidden = nn.Conv1d(4, 12, 3), nn.Linear(12, 12)
        self.centre, self.spread = nn.Linear(12, 3), nn.Linear(12, 3)

    def forward(self, history):
        x = self.read(history.transpose(1, 2)).relu().mean(-1)
        x = F.softplus(self.hidden(x))
        centre = self.centre(x) + history[:, -1, :1]
        spread = F.softplus(self.spread(x), beta=4)  # GUILTY
        return torch.stack([centre - 2 * spread, centre, centre + 2 * spread], -1)


torch.manual_seed(0)
model = Forecast().eval()
example = (torch.randn(3, 12, 4),)
converted = ov.convert_model(model, example_input=example)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled([x.numpy() for x in example])[0]
print("RESULT", result.shape)
