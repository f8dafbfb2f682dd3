"""A right answer names the addmm whose integer alpha becomes an int32 operand of a float mul, and gives the marked
line. No public report. Fix: `closeness = torch.addmm(self.prior, z, self.codes, alpha=2.0)`
"""

# expect: converters fails addmm, mul | same data type, int32
import torch
from torch import nn

# isort: split
import coremltools as ct


class SoftQuantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(12, 16), nn.GELU(), nn.Linear(16, 8), nn.LayerNorm(8))
        self.codes, self.prior = nn.Parameter(torch.randn(8, 10)), nn.Parameter(torch.randn(10))
        self.back, self.shift = nn.Parameter(torch.randn(10, 8)), nn.Parameter(torch.randn(8))

    def forward(self, x):
        z = self.encode(x) * 0.5
        closeness = torch.addmm(self.prior, z, self.codes, alpha=2)  # GUILTY
        weights = (closeness - (z * z).sum(1, keepdim=True)).softmax(-1)
        rebuilt = torch.addmm(self.shift, weights, self.back)
        return rebuilt, weights


def to_coreml(model, example):
    traced = torch.jit.trace(model, example)
    return ct.convert(traced, inputs=[ct.TensorType(shape=example.shape)], compute_precision=ct.precision.FLOAT32)


net, batch = SoftQuantiser().eval(), torch.randn(4, 12)
net(batch)
to_coreml(net, batch)
