"""A right answer names the cumsum of a boolean mask, which the TorchScript exporter does not cast and CumSum does
not take, and gives the marked line. Follows facebookresearch/detr#264. Fix: `positions = real.long().cumsum(1)`
"""

# expect: torch fails cumsum | tensor(bool)
import tempfile

import torch
from torch import nn

# isort: split
import onnxruntime as ort


class PaddedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.word, self.place, self.out = nn.Embedding(20, 8), nn.Embedding(16, 8), nn.Linear(8, 3)

    def forward(self, tokens):
        real = tokens != 0
        positions = real.cumsum(1)  # GUILTY
        x = self.word(tokens) + self.place(positions)
        x = x * real.unsqueeze(-1)
        history = x.cumsum(1).tanh()
        return self.out(history)


model, tokens = PaddedEncoder().eval(), torch.tensor([[0, 0, 4, 9, 2], [5, 1, 7, 3, 8]])
model(tokens)
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/encoder.onnx"
    axes = {"tokens": {0: "batch", 1: "length"}}
    torch.onnx.export(model, (tokens,), path, input_names=["tokens"], dynamic_axes=axes, dynamo=False)
    ort.InferenceSession(path).run(None, {"tokens": tokens.numpy()})
