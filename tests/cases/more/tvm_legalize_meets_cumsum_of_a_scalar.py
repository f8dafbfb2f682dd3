"""A right answer names the cumsum of a tensor that squeeze left with no dimensions, which legalisation indexes out
of range, and gives the marked line. No public report. Fix: `ends = seconds.reshape(-1).cumsum(0)`
"""

# expect: converters fails cumsum | index out of range
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Durations(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.length = nn.Linear(6, 8), nn.Linear(8, 1)

    def forward(self, phones):
        frames = self.length(self.hidden(phones).relu()).exp().squeeze(-1)
        onsets = frames.cumsum(1) - frames
        seconds = (frames.sum(1) * 0.0125).squeeze()
        ends = seconds.cumsum(0)  # GUILTY
        return onsets, ends + 0.1


model, phones = Durations().eval(), torch.randn(1, 7, 6)
model(phones)
module = from_exported_program(torch.export.export(model, (phones,)))
passes = [
    relax.transform.DecomposeOpsForInference(),
    relax.transform.LegalizeOps(),
    relax.transform.AnnotateTIROpPattern(),
    relax.transform.FuseOps(),
    relax.transform.FuseTIR(),
]
with tvm.transform.PassContext(opt_level=3):
    module = tvm.transform.Sequential(passes)(module)
tvm.compile(module, target="llvm")
