"""A right answer names the split whose first part has size 0, so that its indices do not increase, and gives the
marked line. No public report. Fix: `prefix, patches = x[:, : self.prefix], x[:, self.prefix :]`
"""

# expect: converters fails split | must be sorted, split_indices
import tempfile
from pathlib import Path

import torch
from torch import nn

# isort: split
import onnx
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx


class PatchHead(nn.Module):
    def __init__(self, prefix):
        super().__init__()
        self.prefix = prefix
        self.embed, self.norm, self.head = nn.Linear(12, 16), nn.LayerNorm(8), nn.Linear(8, 3)

    def forward(self, tokens):
        value, gate = self.embed(tokens).split([8, 8], -1)
        x = self.norm(value * gate.sigmoid())
        prefix, patches = x.split([self.prefix, 9 - self.prefix], 1)  # GUILTY
        pooled = patches.mean(1)
        if self.prefix:
            pooled = pooled + prefix.mean(1)
        return self.head(pooled.tanh())


def build(model, example):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "head.onnx"
        torch.onnx.export(model, (example,), path, dynamo=False, opset_version=17)
        module = relax.transform.DecomposeOpsForInference()(from_onnx(onnx.load(path)))
    return relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())


model, tokens = PatchHead(prefix=0).eval(), torch.randn(1, 9, 12)
model(tokens)
build(model, tokens)["main"](tvm.runtime.tensor(tokens.numpy()))
