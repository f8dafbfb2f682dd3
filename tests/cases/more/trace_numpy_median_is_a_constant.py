"""A right answer says that the background, computed in numpy, is a constant in the trace, and names the marked line.

Fix: `scan.median(-1, keepdim=True).values` in place of `torch.from_numpy(np.median(scan.numpy(), axis=-1,
keepdims=True))`.

Model-labelled.
"""

# expect: torch differs numpy, constant, baked, frozen, trac
import torch
import numpy as np
from torch import nn


def clean(scan):
    taper = torch.from_numpy(np.hanning(31).astype("float32"))
    background = torch.from_numpy(np.median(scan.numpy(), axis=-1, keepdims=True))  # GUILTY
    return (scan - background) * taper


class Spectrum(nn.Module):
    def __init__(self):
        super().__init__()
        self.peaks = nn.Sequential(nn.Conv1d(2, 8, 5), nn.ReLU(), nn.MaxPool1d(3), nn.Conv1d(8, 8, 3), nn.ReLU())
        self.out = nn.Linear(8, 4)

    def forward(self, scan):
        return self.out(self.peaks(clean(scan)).amax(-1))


torch.manual_seed(0)
model = Spectrum().eval()
example = (torch.rand(1, 2, 31),)
torch.jit.trace(model, example).save("spectrum.pt")
loaded = torch.jit.load("spectrum.pt")
requests = [example, (torch.rand(1, 2, 31) + 1.5,)]
for inputs in requests:
    result = loaded(*inputs)
    print("RESULT", result.shape)
