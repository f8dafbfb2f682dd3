"""A right answer names the pad whose amount is computed from a flexible input length, and gives the marked line.
Follows https://github.com/apple/coremltools/issues/2583. Fix: `x = torch.cat([F.pad(x, (1, 0)),
torch.zeros_like(x)], -1)`
"""

# expect: converters fails pad | dynamic, nonetype, symbolic
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class LongConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.mix, self.head = nn.Conv1d(2, 8, 3), nn.Conv1d(8, 8, 5), nn.Linear(8, 4)

    def forward(self, audio):
        x = self.stem(F.pad(audio, (2, 0))).relu()
        x = x * x.mean(-1, keepdim=True).sigmoid()
        x = F.pad(x, (1, x.size(-1)))  # GUILTY
        x = self.mix(F.pad(x, (4, 0))).tanh()
        return self.head(x.mean(-1))


def main():
    model, audio = LongConv().eval(), torch.randn(1, 2, 32)
    model(audio)
    shapes = ct.EnumeratedShapes(shapes=[[1, 2, 16], [1, 2, 32], [1, 2, 64]], default=[1, 2, 32])
    traced = torch.jit.trace(model, audio)
    ct.convert(traced, inputs=[ct.TensorType(name="audio", shape=shapes)], convert_to="mlprogram")


if __name__ == "__main__":
    main()
