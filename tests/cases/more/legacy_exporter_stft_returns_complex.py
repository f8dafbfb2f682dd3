"""A right answer names the stft with return_complex=True, which the TorchScript exporter refuses, and gives the
marked line. Follows https://github.com/pytorch/pytorch/issues/107677. Fix: `spectrum = torch.stft(audio, 32, 8,
window=self.window, return_complex=False).norm(dim=-1)`
"""

# expect: torch fails stft | complex types
import tempfile

import torch
from torch import nn


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(32))
        self.mel, self.conv, self.head = nn.Linear(17, 8, bias=False), nn.Conv1d(8, 8, 3), nn.Linear(8, 4)

    def power(self, audio):
        spectrum = torch.stft(audio, 32, 8, window=self.window, return_complex=True)  # GUILTY
        return spectrum.abs().pow(2)

    def forward(self, audio):
        audio = audio[:, 1:] - 0.97 * audio[:, :-1]
        mel = self.mel(self.power(audio).transpose(1, 2)).abs().add(1e-5).log()
        return self.head(self.conv(mel.transpose(1, 2)).relu().mean(-1))


model, audio = Spotter().eval(), torch.randn(1, 257)
model(audio)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(model, (audio,), f"{folder}/spotter.onnx", dynamo=False, opset_version=17)
