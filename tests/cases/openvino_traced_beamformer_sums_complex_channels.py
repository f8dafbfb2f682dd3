"""A right answer names the sum of a complex tensor, which the PyTorch frontend translates only for real ones, and
gives the marked line. No public report. Fix: `beam = torch.view_as_complex(torch.view_as_real(steered).sum(1))`
"""

# expect: converters fails sum | complex type
import torch
from torch import nn

# isort: split
import openvino as ov


class Beamformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.steering, self.head = nn.Parameter(torch.randn(3, 9, 2)), nn.Linear(9, 4)

    def forward(self, microphones):
        energy = microphones.pow(2).sum((1, 2)).unsqueeze(-1)
        steered = torch.fft.rfft(microphones) * torch.view_as_complex(self.steering)
        beam = steered.sum(1)  # GUILTY
        logits = self.head((beam.abs() / energy.sqrt()).log1p())
        return logits.exp() / logits.exp().sum(-1, keepdim=True)


model, audio = Beamformer().eval(), torch.randn(2, 3, 16)
model(audio)
ov.compile_model(ov.convert_model(model, example_input=audio, input=[-1, 3, 16]), "CPU")(audio)
