"""A right answer names fmod, for which coremltools has no translation, and the marked line. Fix: `phase -
phase.floor()`, which is the same because the phase is never negative.
"""

# expect: converters fails fmod
import coremltools as ct
import torch
from torch import nn


class Sawtooth(nn.Module):
    def __init__(self):
        super().__init__()
        self.pitch = nn.Sequential(nn.Conv1d(4, 8, 3, padding=1), nn.ReLU(), nn.Conv1d(8, 2, 1), nn.Sigmoid())
        self.filter = nn.Conv1d(2, 1, 5, padding=2)

    def forward(self, x):
        phase = self.pitch(x).cumsum(2)
        phase = torch.fmod(phase, 1.0)  # GUILTY
        return self.filter(2 * phase - 1).tanh()


torch.manual_seed(0)
model = Sawtooth().eval()
x = torch.randn(1, 4, 24)
model(x)
traced = torch.jit.trace(model, x)
converted = ct.convert(traced, inputs=[ct.TensorType(name="x", shape=x.shape)], skip_model_load=True)
print(converted.get_spec().description.output)
