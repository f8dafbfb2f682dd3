"""A right answer names the matmul whose right operand is a 1-D parameter, on which the frontend indexes past the end of its shape, and gives the marked line. No public report. Fix: `scores = (keys * self.query).sum(-1)`"""

# expect: converters fails matmul, linear | index out of range, indexerror
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class AttentivePool(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Linear(6, 16), nn.Linear(16, 3)
        self.key = nn.Parameter(torch.randn(16, 16) / 4)
        self.query = nn.Parameter(torch.randn(16))

    def forward(self, frames):
        hidden = F.gelu(self.embed(frames))
        keys = torch.tanh(hidden @ self.key)
        scores = keys @ self.query  # GUILTY
        weights = (scores / 4).softmax(-1).unsqueeze(1)
        pooled = weights @ hidden
        return self.out(pooled.squeeze(1))


torch.manual_seed(0)
model = AttentivePool().eval()
inputs = (torch.randn(2, 10, 6),)
model(*inputs)
ct.convert(torch.jit.trace(model, inputs), inputs=[ct.TensorType(shape=x.shape) for x in inputs])
