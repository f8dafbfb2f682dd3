"""A right answer says that coremltools converts repeat_interleave only with a constant number of repeats, while these
durations are computed by the model, and gives the marked line.
"""

# expect: converters fails repeat_interleave | const
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(6, 16)
        self.duration = nn.Linear(16, 1)
        self.decode = nn.Linear(16, 10)

    def forward(self, phonemes):
        hidden = self.encode(phonemes).relu()
        durations = self.duration(hidden).squeeze(-1).exp().round().clamp(1, 4).long()
        frames = hidden.repeat_interleave(durations, dim=0)  # GUILTY
        mel = self.decode(frames)
        return mel.tanh()


model = Speech().eval()
example = torch.randn(7, 6)
model(example)
ct.convert(torch.jit.trace(model, example), inputs=[ct.TensorType(shape=example.shape)])
