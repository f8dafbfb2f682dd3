"""A right answer says that the Relax ONNX frontend converts TopK only with sorted set to 1, and gives the marked
line.
"""

# expect: converters fails topk | sorted
import torch
from torch import nn

# isort: split
import onnx
from tvm.relax.frontend.onnx import from_onnx

torch.manual_seed(0)


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(16, 8)

    def forward(self, x):
        scores = self.gate(x).softmax(-1)
        weights, experts = scores.topk(2, sorted=False)  # GUILTY
        return weights / weights.sum(-1, keepdim=True), experts


model = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), Router()).eval()
tokens = torch.randn(6, 4)
model(tokens)
torch.onnx.export(model, (tokens,), "router.onnx")
from_onnx(onnx.load("router.onnx"))
