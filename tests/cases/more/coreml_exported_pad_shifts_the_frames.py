"""A right answer names the pad with a negative amount, which Core ML does not take, and gives the marked line. No
public report. Fix: `previous = F.pad(x[..., :-1], (1, 0))`
"""

# expect: converters fails pad | non-negative
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class TokenShift(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv1d(4, 8, 3), nn.Conv1d(8, 4, 3)
        self.mix = nn.Parameter(torch.rand(1, 8, 1))

    def forward(self, frames):
        x = F.silu(self.conv(F.pad(frames, (2, 0))))
        previous = F.pad(x, (1, -1))  # GUILTY
        x = x * self.mix + previous * (1 - self.mix)
        x = F.pad(x.relu(), (2, 0))
        return frames + self.out(x)


model, frames = TokenShift().eval(), torch.randn(1, 4, 12)
model(frames)
with tempfile.TemporaryDirectory() as folder:
    torch.export.save(torch.export.export(model, (frames,)), f"{folder}/shift.pt2")
    program = torch.export.load(f"{folder}/shift.pt2").run_decompositions({})
    ct.convert(program, minimum_deployment_target=ct.target.iOS16, skip_model_load=True)
