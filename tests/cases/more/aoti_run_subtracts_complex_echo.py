"""A right answer names the subtraction of complex tensors, whose alpha the generated wrapper passes and the proxy
executor does not expect, and gives the marked line. Follows https://github.com/pytorch/pytorch/issues/189189. Fix:
`residual = torch.view_as_complex(torch.view_as_real(near) - torch.view_as_real(echo))`
"""

# expect: torch fails sub | mismatch between ints consumed, num_ints
import tempfile

import torch
from torch import nn


class EchoCanceller(nn.Module):
    def __init__(self):
        super().__init__()
        self.path, self.head = nn.Linear(16, 16), nn.Linear(9, 9)

    def forward(self, microphone, speaker):
        microphone = microphone - microphone.mean(-1, keepdim=True)
        near, echo = torch.fft.rfft(microphone), torch.fft.rfft(self.path(speaker))
        residual = near - echo  # GUILTY
        level = residual.abs().log1p()
        return level - self.head(level).sigmoid()


def package(model, inputs, folder):
    exported = torch.export.export(model, inputs)
    return torch._inductor.aoti_compile_and_package(exported, package_path=f"{folder}/echo.pt2")


model, inputs = EchoCanceller().eval(), (torch.randn(2, 16), torch.randn(2, 16))
with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
    model(*inputs)
    runner = torch._inductor.aoti_load_package(package(model, inputs, folder))
    print(runner(*inputs).shape)
