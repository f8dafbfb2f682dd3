"""A right answer names the einsum with a repeated index, whose diagonal mask becomes a tfl.equal on ui32 that cannot be legalized, and gives the marked line. No public report. Fix: `energy = (flat * flat).sum((1, 2))`"""

# expect: converters fails einsum, equal | legalize, ui32, illegal
import torch
from torch import nn

# isort: split
import litert_torch


class CovariancePool(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Parameter(torch.randn(8, 4))

    def forward(self, x):
        flat = x.flatten(2)
        flat = flat - flat.mean(2, keepdim=True)
        gram = torch.einsum("bcn,bdn->bcd", flat, flat)
        energy = torch.einsum("bcc->b", gram)  # GUILTY
        gram = gram / (energy[:, None, None] + 1e-5)
        style = torch.einsum("bcd,de->bce", gram, self.project)
        return style.flatten(1).tanh()


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), CovariancePool()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
edge(*inputs)
