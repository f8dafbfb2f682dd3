"""A right answer names the repeat_interleave with output_size, a keyword that its ONNX translation does not take, and gives the marked line. No public report. Fix: `frames = hidden.repeat_interleave(durations, dim=0)`"""

# expect: torch fails repeat_interleave | output_size, unexpected keyword
import torch
import torch.nn.functional as F
from torch import nn


class LengthRegulator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.mel = nn.Embedding(20, 8), nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, phones, durations):
        hidden = self.embed(phones)
        hidden = hidden + self.mix(hidden).relu()
        frames = hidden.repeat_interleave(durations, dim=0, output_size=9)  # GUILTY
        mel = self.mel(F.layer_norm(frames, (8,))).tanh()
        mel = mel.repeat_interleave(2, dim=1)
        return mel * 4 - 4


torch.manual_seed(0)
model = LengthRegulator().eval()
inputs = (torch.randint(20, (4,)), torch.tensor([2, 3, 1, 3]))
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=True)
