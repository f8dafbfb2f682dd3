"""A right answer names the masked assignment to a boolean tensor, exported as a Where on bool that has no kernel,
and gives the marked line. Follows https://github.com/microsoft/onnxruntime/issues/9539. Fix: `keep = keep & (ids !=
0)`
"""

# expect: torch fails where, index_put, masked_fill | could not find an implementation, not_implemented
import tempfile

import torch
from torch import nn

# isort: split
import onnxruntime as ort


class TokenPruner(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gate, self.head = nn.Embedding(30, 8), nn.Linear(8, 1), nn.Linear(8, 2)

    def forward(self, ids):
        x = self.embed(ids)
        score = self.gate(x)[..., 0].sigmoid()
        score[ids == 1] = 1.0
        keep = score > 0.4
        keep[ids == 0] = False  # GUILTY
        weights = torch.where(keep, score, torch.zeros_like(score))
        return self.head((x * weights[..., None]).sum(1)), keep


model, ids = TokenPruner().eval(), torch.tensor([[1, 7, 22, 9, 0, 0]])
with torch.no_grad():
    model(ids)
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/pruner.onnx"
    axes = {"ids": {0: "batch", 1: "length"}}
    torch.onnx.export(model, (ids,), path, dynamo=False, opset_version=13, input_names=["ids"], dynamic_axes=axes)
    ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"ids": ids.numpy()})
