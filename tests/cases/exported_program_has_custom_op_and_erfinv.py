"""A right answer names the custom op audio::compand and erfinv as having no ONNX translation, each with its marked
line. The capture before it succeeds.
"""

# expect: torch fails compand | erfinv
import torch
from torch import Tensor, nn
from torch.export import export
from torch.library import custom_op

torch.manual_seed(0)


@custom_op("audio::compand", mutates_args=())
def compand(wave: Tensor, mu: float) -> Tensor:
    return wave.sign() * (mu * wave.abs()).log1p()


@compand.register_fake
def _(wave, mu):
    return torch.empty_like(wave)


class Loudness(nn.Module):
    def forward(self, wave):
        return compand(wave.clamp(-1, 1), 255.0)  # GUILTY


class Gaussianise(nn.Module):
    def forward(self, wave):
        squashed = 0.99 * wave.tanh()
        return squashed.erfinv()  # GUILTY


class Features(nn.Module):
    def __init__(self):
        super().__init__()
        self.branches = nn.ModuleDict({"loud": Loudness(), "normal": Gaussianise()})

    def forward(self, wave):
        return {name: branch(wave) for name, branch in self.branches.items()}


program = export(Features().eval(), (torch.randn(2, 64),))
torch.onnx.export(program).save("features.onnx")
