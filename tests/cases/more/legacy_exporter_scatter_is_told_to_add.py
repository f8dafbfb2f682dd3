"""A right answer names the scatter with reduce="add", an argument that its symbolic function does not expect, and
gives the marked line. No public report. Fix: `copied = generated.scatter_add(1, source_ids, attention * (1 -
gate))`
"""

# expect: torch fails scatter | mismatch between the number of arguments
import tempfile

import torch
from torch import nn


class PointerGenerator(nn.Module):
    def __init__(self):
        super().__init__()
        self.vocab, self.gate = nn.Linear(8, 20), nn.Linear(8, 1)

    def forward(self, state, memory, source_ids, banned):
        attention = (memory @ state.unsqueeze(-1)).squeeze(-1).softmax(-1)
        gate = self.gate(state).sigmoid()
        generated = self.vocab(state).scatter(1, banned, -1e4).softmax(-1) * gate
        copied = generated.scatter(1, source_ids, attention * (1 - gate), reduce="add")  # GUILTY
        return (copied + 1e-9).log()


model = PointerGenerator().eval()
inputs = (torch.randn(2, 8), torch.randn(2, 5, 8), torch.randint(20, (2, 5)), torch.randint(20, (2, 2)))
with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
    model(*inputs)
    torch.onnx.export(model, inputs, f"{folder}/pointer.onnx", opset_version=18, dynamo=False)
