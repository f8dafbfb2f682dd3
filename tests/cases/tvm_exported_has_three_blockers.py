"""TVM has none of the three ops. A right answer names each with its line, from this one run."""

# expect: converters fails lgamma | digamma | i0e
import torch
from tvm.relax.frontend.torch import from_exported_program


class Head(torch.nn.Module):
    def forward(self, x):
        x = torch.lgamma(x)  # GUILTY
        x = torch.digamma(x) + 1  # GUILTY
        return torch.special.i0e(x)  # GUILTY


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3)
        self.head = Head()

    def forward(self, x):
        return self.head(self.conv(x).relu())


example = (torch.ones(1, 3, 8, 8),)
from_exported_program(torch.export.export(Net().eval(), example))
