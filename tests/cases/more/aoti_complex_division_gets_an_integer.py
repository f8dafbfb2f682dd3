"""A right answer names the div of a complex tensor by a Python integer with a rounding_mode argument, whose
fallback expects a tensor, and gives the marked line. No public report. Fix: `spectrum =
torch.view_as_complex(torch.view_as_real(spectrum) / 16)`
"""

# expect: torch fails div | got <class 'int'>, assertionerror
import torch
from torch import nn


class SpectralFeatures(nn.Module):
    def __init__(self, rounding=None):
        super().__init__()
        self.rounding = rounding
        self.filter, self.head = nn.Linear(16, 16), nn.Linear(9, 3)

    def forward(self, samples):
        x = torch.div(samples, 128, rounding_mode=self.rounding)
        spectrum = torch.fft.rfft(self.filter(x).tanh())
        spectrum = torch.div(spectrum, 16, rounding_mode=self.rounding)  # GUILTY
        power = spectrum.abs().square()
        return self.head(power / power.sum(-1, keepdim=True))


def package(model, example):
    exported = torch.export.export(model, (example,), dynamic_shapes=({0: torch.export.Dim("batch", max=64)},))
    return torch._inductor.aoti_compile_and_package(exported, inductor_configs={"max_autotune": False})


model, samples = SpectralFeatures().eval(), torch.randn(4, 16) * 100
model(samples)
torch._inductor.aoti_load_package(package(model, samples))(samples)
