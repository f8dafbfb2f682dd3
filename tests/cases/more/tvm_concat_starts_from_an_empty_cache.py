"""A right answer names the cat with an empty one-dimensional tensor, which torch skips and Relax rejects for its
rank, and gives the marked line. No public report. Fix: `keys = self.key(x)`
"""

# expect: converters fails cat, concat | same ndim
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Prefill(nn.Module):
    def __init__(self):
        super().__init__()
        self.key, self.query, self.out = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(16, 8)
        self.start = nn.Parameter(torch.randn(1, 1, 8))
        self.register_buffer("past", torch.empty(0))

    def forward(self, tokens):
        x = torch.cat([self.start, tokens], dim=1)
        keys = torch.cat([self.past, self.key(x)], dim=1)  # GUILTY
        weights = (self.query(x) @ keys.transpose(1, 2) * 0.35).softmax(-1)
        return self.out(torch.cat([x, weights @ keys], dim=-1)), keys


def build(model, *example):
    module = from_exported_program(torch.export.export(model, example))
    return relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())


model, tokens = Prefill().eval(), torch.randn(1, 5, 8)
model(tokens)
build(model, tokens)["main"](tvm.runtime.tensor(tokens.numpy()))
