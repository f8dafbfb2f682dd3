"""A right answer names the empty slice whose start lies after its end, which strided_slice refuses when it is
legalized, and gives the marked line. No public report. Fix: `middle = x[:, self.edge : max(self.edge, x.shape[1] -
self.edge)]`
"""

# expect: converters fails slice | is invalid for axis, begin_i
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Summary(nn.Module):
    def __init__(self, edge):
        super().__init__()
        self.edge = edge
        self.embed, self.head = nn.Linear(6, 8), nn.Linear(24, 2)

    def forward(self, tokens):
        x = self.embed(tokens).relu()
        start = x[:, : self.edge]
        middle = x[:, self.edge : x.shape[1] - self.edge]  # GUILTY
        end = x[:, -self.edge :]
        return self.head(torch.cat([start.sum(1), middle.sum(1), end.sum(1)], -1)).softmax(-1)


def main():
    model, tokens = Summary(edge=4).eval(), torch.randn(1, 6, 6)
    model(tokens)
    module = from_exported_program(torch.export.export(model, (tokens,)), keep_params_as_input=True)
    module, params = relax.frontend.detach_params(module)
    machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
    machine["main"](tvm.runtime.tensor(tokens.numpy()), *params["main"])


main()
