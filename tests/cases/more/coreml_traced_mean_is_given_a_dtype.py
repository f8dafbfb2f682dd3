"""A right answer names the mean over all elements with a dtype, which the converter takes for an axis, and gives
the marked line. No public report. Fix: `coverage = active.float().mean()`
"""

# expect: converters fails mean | pop index out of range
import torch
from torch import nn

# isort: split
import coremltools as ct


class Activity(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.score = nn.Conv1d(3, 8, 3, padding=1), nn.Conv1d(8, 1, 1)

    def forward(self, signal):
        signal = signal - signal.mean(-1, keepdim=True)
        hidden = self.conv(signal).relu()
        speech = self.score(hidden).sigmoid()
        active = (speech > 0.5).int()
        coverage = active.mean(dtype=torch.float32)  # GUILTY
        return (hidden * speech).mean(-1), coverage * 100


model, signal = Activity().eval(), torch.randn(1, 3, 32)
model(signal)
package = ct.convert(
    torch.jit.trace(model, signal),
    inputs=[ct.TensorType("signal", shape=(1, 3, ct.RangeDim(8, 256, default=32)))],
    compute_precision=ct.precision.FLOAT32,
    skip_model_load=True,
)
