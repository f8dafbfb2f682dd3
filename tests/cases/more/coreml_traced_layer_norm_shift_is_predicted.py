"""A right answer names the layer norm whose bias is computed from an input, where Core ML needs a constant beta,
and gives the marked line. No public report. Fix: `x = F.layer_norm(x, (16,), self.gain) + shift`
"""

# expect: converters fails layer_norm, layernorm | must be const
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class SpeakerAdapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.gain = nn.LayerNorm(16), nn.Parameter(torch.ones(16))
        self.style, self.up, self.down = nn.Linear(4, 16), nn.Linear(16, 32), nn.Linear(32, 16)

    def forward(self, x, speaker):
        shift = self.style(speaker).tanh().reshape(16)
        x = x + self.down(F.gelu(self.up(self.norm(x))))
        x = F.layer_norm(x, (16,), self.gain, shift)  # GUILTY
        summary = F.layer_norm(x.mean(1), (16,))
        return x.relu(), summary


model, example = SpeakerAdapter().eval(), (torch.randn(1, 10, 16), torch.randn(1, 4))
with torch.no_grad():
    model(*example)
    traced = torch.jit.trace(model, example)
inputs = [ct.TensorType("frames", (1, ct.RangeDim(2, 100, 10), 16)), ct.TensorType("speaker", (1, 4))]
ct.convert(traced, inputs=inputs, compute_precision=ct.precision.FLOAT32, skip_model_load=True)
