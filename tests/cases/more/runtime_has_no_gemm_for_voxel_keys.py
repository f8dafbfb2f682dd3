"""A right answer names the addmm of int64 tensors, exported as a Gemm that onnxruntime has no integer kernel for,
and gives the marked line. No public report. Fix: `keys = (cells.unsqueeze(-1) * self.primes).sum(1) + self.salt`
"""

# expect: torch fails addmm, gemm | could not find an implementation, not_implemented
import tempfile
from pathlib import Path

import torch
from torch import nn

# isort: split
import onnxruntime as ort


class HashGrid(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.point, self.head = nn.Embedding(64, 4), nn.Linear(3, 8), nn.Linear(8, 1)
        self.register_buffer("primes", torch.tensor([[1, 7], [19, 31], [83, 53]]))
        self.register_buffer("salt", torch.tensor([3, 11]))

    def forward(self, points):
        cells = (points * 16).floor().long()
        keys = torch.addmm(self.salt, cells, self.primes)  # GUILTY
        x = self.table(keys % 64).flatten(1) + self.point(points)
        return torch.addmm(self.head.bias, x.relu(), self.head.weight.t()).exp()


def open_session(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_suffix(".opt.onnx"))
    return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


model, points = HashGrid().eval(), torch.rand(10, 3)
model(points)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "grid.onnx")
    torch.onnx.export(model, (points,), path, dynamo=True)
    open_session(path).run(None, {"points": points.numpy()})
