"""A right answer says that Core ML's slice (slice_by_index) does not take a complex64 tensor, here the result of
rfft, and gives the marked line.

Modelled on apple/coremltools#2112.
"""

# expect: converters fails slice | complex
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class LowBands(nn.Module):
    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        low = spectrum[..., :16]  # GUILTY
        return low.abs()


model = nn.Sequential(nn.Conv1d(1, 4, 3, padding=1), LowBands(), nn.Conv1d(4, 2, 1)).eval()
audio = torch.randn(1, 1, 64)
model(audio)
ct.convert(torch.jit.trace(model, audio), inputs=[ct.TensorType(shape=audio.shape)])
