"""A right answer names the squeeze over two dims of which one is not of size 1, a no-op in torch, which OpenVINO takes to drop both and turns into a Reshape (named after the sigmoid) whose pattern conflicts at inference, and gives the marked line. No public report. Fix: `scores = scores.squeeze(0)`"""

# expect: converters fails squeeze | conflicts, reshape pattern
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gate, self.head = nn.Linear(6, 8), nn.Linear(8, 1), nn.Linear(8, 4)

    def forward(self, frames):
        hidden = F.gelu(self.embed(frames))
        weights = self.gate(hidden).squeeze(2).softmax(1)
        context = (hidden * weights.unsqueeze(2)).sum(1, keepdim=True)
        scores = self.head(hidden + context)
        scores = scores.squeeze((0, 1))  # GUILTY
        return scores.sigmoid()


torch.manual_seed(0)
model = Tagger().eval()
inputs = (torch.randn(1, 5, 6),)
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU")
compiled([x.numpy() for x in inputs])
