"""A right answer names the linear with a one-dimensional weight, for which the XNNPACK delegate cannot propagate
shapes at run time, and gives the marked line. No public report. Fix: `scores = F.linear(keys,
self.query[None])[..., 0]`
"""

# expect: converters fails linear, fully_connected, fullyconnected | input shapes failed, invalid_parameter
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class AttentionPool(nn.Module):
    def __init__(self):
        super().__init__()
        self.project, self.key, self.head = nn.Linear(12, 16), nn.Linear(16, 8), nn.Linear(16, 3)
        self.query, self.norm = nn.Parameter(torch.randn(8)), nn.LayerNorm(16)

    def forward(self, tokens):
        values = self.norm(self.project(tokens).relu())
        keys = self.key(values).tanh()
        scores = F.linear(keys, self.query)  # GUILTY
        weights = scores.unsqueeze(-1).softmax(1)
        return self.head((weights * values).sum(1))


model, tokens = AttentionPool().eval(), torch.randn(2, 6, 12)
with torch.no_grad():
    model(tokens)
    exported = torch.export.export(model, (tokens,))
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
print(program.load_method("forward").execute([tokens]))
