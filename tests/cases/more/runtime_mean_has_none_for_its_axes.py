"""A right answer names the mean with dim=None, exported as a Reshape with a missing input, and gives the marked
line. No public report. Fix: `return x - x.mean(dim=dim or tuple(range(x.ndim)), keepdim=True)`
"""

# expect: torch fails mean, reshape | empty string, marked single
import tempfile

import torch
from torch import nn

# isort: split
import onnxruntime as ort


def centre(x, dim=None):
    return x - x.mean(dim=dim, keepdim=True)  # GUILTY


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.score = nn.Linear(6, 12), nn.Linear(12, 1)

    def forward(self, items):
        items = items - items.mean(dim=-1, keepdim=True)
        x = self.hidden(items).relu()
        x = x + x.mean(dim=1, keepdim=True)
        scores = centre(self.score(x).reshape(-1, 5))
        return scores.softmax(-1)


model, items = Ranker().eval(), torch.randn(2, 5, 6)
model(items)
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/ranker.onnx"
    torch.onnx.export(model, (items,), path, dynamic_shapes={"items": {0: "batch"}}, dynamo=True)
    ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"items": items.numpy()})
