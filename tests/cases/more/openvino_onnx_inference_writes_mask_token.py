"""A right answer names the assignment of one vector to the masked rows, exported as a ScatterND whose updates are
not broadcast, and gives the marked line. No public report. Fix: `x = torch.where(hidden.unsqueeze(-1),
self.mask_token, x)`
"""

# expect: converters fails index_put, scatternd, setitem | updates_shape
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class MaskedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.norm = nn.Linear(5, 8), nn.Linear(8, 8), nn.LayerNorm(8)
        self.mask_token = nn.Parameter(torch.randn(8))

    def forward(self, frames, noise):
        x = self.embed(frames) * 2.0
        x[:, 0] = x.mean(1)
        hidden = noise > 0.5
        x[hidden] = self.mask_token  # GUILTY
        return self.norm(x + F.gelu(self.mix(x)))


model, inputs = MaskedEncoder().eval(), (torch.randn(2, 6, 5), torch.linspace(0, 1, 12).view(2, 6))
with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
    model(*inputs)
    path = f"{folder}/encoder.onnx"
    torch.onnx.export(model, inputs, path, input_names=["frames", "noise"], opset_version=17, dynamo=False)
    core = ov.Core()
    core.compile_model(core.read_model(path), "CPU")({"frames": inputs[0].numpy(), "noise": inputs[1].numpy()})
