"""A right answer names the indexing by a boolean mask, whose data-dependent size ExecuTorch cannot order strides
by, and gives the marked line. No public report. Fix: `kept = x * voiced[:, None]`
"""

# expect: converters fails index, nonzero, mask | data-dependent, guardondatadependent
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge
from executorch.runtime import Runtime


class VoicedSummary(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.head = nn.Conv2d(1, 4, 3, padding=1), nn.Linear(32, 3)
        self.register_buffer("bands", torch.tensor([0, 1, 2, 3, 5, 7, 9, 11]))

    def forward(self, spectrogram):
        x = self.encode(spectrogram).relu()
        x = x[..., self.bands]
        voiced = spectrogram[0, 0].pow(2).mean(-1) > 0.8
        kept = x[:, :, voiced]  # GUILTY
        return self.head(kept.sum(2).flatten(1)).sigmoid()


model, clip = VoicedSummary().eval(), torch.randn(1, 1, 10, 12)
model(clip)
program = to_edge(torch.export.export(model, (clip,))).to_executorch()
Runtime.get().load_program(program.buffer).load_method("forward").execute([clip])
