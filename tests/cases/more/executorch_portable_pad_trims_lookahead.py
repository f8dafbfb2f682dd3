"""A right answer names the constant pad with a negative amount, which the portable constant_pad_nd kernel rejects at run time, and gives the marked line. No public report. Fix: `past = F.pad(x, (1, 0))[..., :-1]`"""

# expect: converters fails constant_pad_nd, pad | non-negative, negative
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class CausalFilter(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(2, 8, 3), nn.Conv1d(16, 8, 3, dilation=2)
        self.head = nn.Conv1d(8, 1, 1)

    def forward(self, audio):
        x = F.pad(audio, (2, 0))
        x = self.first(x).tanh()
        past = F.pad(x, (1, -1))  # GUILTY
        both = torch.cat([x, x - past], 1)
        both = F.pad(both, (4, 0))
        y = self.second(both)
        return self.head(x + y.tanh() * y.sigmoid())


torch.manual_seed(0)
model = CausalFilter().eval()
inputs = (torch.randn(1, 2, 32),)
model(*inputs)
lowered = to_edge_transform_and_lower(torch.export.export(model, inputs)).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute(list(inputs))
