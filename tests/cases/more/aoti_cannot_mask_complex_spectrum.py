"""A right answer names the masked_fill of a complex tensor, whose fallback AOTInductor fails to generate, and gives
the marked line. No public report. Fix: `spectrum = spectrum * (~muted).float()`
"""

# expect: torch fails masked_fill, where, scalar_tensor | assertionerror, complex
import tempfile

import torch
from torch import nn


class BandStop(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.head = nn.Linear(16, 9), nn.Linear(9, 3)

    def forward(self, signal, padding):
        signal = signal.masked_fill(padding, 0)
        muted = self.gate(signal).sigmoid() < 0.4
        spectrum = torch.fft.rfft(signal)
        spectrum = spectrum.masked_fill(muted, 0)  # GUILTY
        return self.head(spectrum.abs().log1p()).softmax(-1)


model, inputs = BandStop().eval(), (torch.randn(2, 16), torch.rand(2, 16) > 0.8)
with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
    model(*inputs)
    exported = torch.export.export(model, inputs)
    package = torch._inductor.aoti_compile_and_package(exported, package_path=f"{folder}/band.pt2")
    torch._inductor.aoti_load_package(package)(*inputs)
