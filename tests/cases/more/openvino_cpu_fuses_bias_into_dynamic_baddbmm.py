"""A right answer names the baddbmm whose constant bias the CPU plugin fuses into a MatMul with a dynamic last
dimension, and gives the marked line. No public report. Fix: `scores = torch.bmm(q, keys.view(-1, 16, 8)) +
self.slope`
"""

# expect: converters fails baddbmm, matmul | data size, data.size()
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class BiasedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.v, self.out = nn.Linear(16, 16), nn.Linear(16, 16)
        self.register_buffer("slope", torch.linspace(-1, 0, 8))

    def forward(self, tokens, keys, memory):
        q, v = F.elu(tokens) + 1, self.v(memory)
        scores = torch.baddbmm(self.slope, q, keys)  # GUILTY
        mixed = torch.bmm(scores.relu() / 8, v)
        return tokens + self.out(mixed).relu(), scores


model = BiasedAttention().eval()
feeds = {"tokens": torch.randn(2, 8, 16), "keys": torch.randn(2, 16, 8), "memory": torch.randn(2, 8, 16)}
with torch.no_grad():
    model(**feeds)
    converted = ov.convert_model(model, example_input=feeds)
compiled = ov.compile_model(converted, "CPU")
compiled({name: value.numpy() for name, value in feeds.items()})
