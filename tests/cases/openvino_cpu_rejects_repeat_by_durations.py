"""A right answer says that the model converts but does not compile for the CPU, as repeat_interleave with computed
repeats becomes a Tile of dynamic rank, and gives the marked line.
"""

# expect: converters fails repeat_interleave, tile | rank
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class Aligner(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Conv1d(6, 8, 3, padding=1)
        self.duration = nn.Conv1d(8, 1, 1)
        self.decode = nn.Conv1d(8, 4, 3, padding=1)

    def forward(self, text):
        hidden = self.encode(text).relu()
        durations = (self.duration(hidden)[0, 0].sigmoid() * 4).ceil().long()
        frames = torch.repeat_interleave(hidden, durations, dim=2)  # GUILTY
        audio = self.decode(frames)
        return audio.tanh()


model = Aligner().eval()
example = torch.randn(1, 6, 9)
model(example)
converted = ov.convert_model(model, example_input=example)
ov.compile_model(converted, "CPU")(example)
