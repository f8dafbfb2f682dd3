"""A right answer says that TVM cannot convert an infinite constant to an integer (BigInt) in the clamp that 1-D
linear interpolation is decomposed into, and gives the marked line.
"""

# expect: converters fails interpolate, upsample, clamp, clip | infinity, bigint
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv1d(2, 8, 4, stride=2, padding=1)
        self.middle = nn.Conv1d(8, 8, 3, padding=1)
        self.out = nn.Conv1d(8, 2, 1)

    def forward(self, wave):
        hidden = self.down(wave).relu()
        hidden = self.middle(hidden).relu()
        hidden = nn.functional.interpolate(hidden, scale_factor=2.0, mode="linear")  # GUILTY
        return wave + self.out(hidden)


model = Decoder().eval()
example = torch.randn(1, 2, 32)
model(example)
tvm.compile(from_exported_program(torch.export.export(model, (example,))), target="llvm")
