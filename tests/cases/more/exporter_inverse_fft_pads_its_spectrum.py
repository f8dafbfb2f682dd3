"""A right answer names the irfft to a greater length, whose decomposition pads a complex tensor, and gives the
marked line. No public report. Fix: `fine = F.interpolate(torch.fft.irfft(spectrum, n=16), scale_factor=2.0,
mode="linear")`
"""

# expect: torch fails irfft, constant_pad_nd | complex
import torch
import torch.nn.functional as F
from torch import nn


class Upsampler(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.out = nn.Conv1d(1, 4, 3), nn.Conv1d(4, 1, 3)

    def forward(self, signal):
        x = F.gelu(self.lift(F.pad(signal, (1, 1))))
        spectrum = torch.fft.rfft(x)
        same = torch.fft.irfft(spectrum, n=16)
        fine = torch.fft.irfft(spectrum, n=32)  # GUILTY
        return self.out(F.pad(fine * 2, (1, 1))), (same - x).abs().mean()


def main():
    model, signal = Upsampler().eval(), torch.randn(2, 1, 16)
    model(signal)
    torch.onnx.export(model, (signal,), dynamo=True, output_names=["fine", "error"])


if __name__ == "__main__":
    main()
