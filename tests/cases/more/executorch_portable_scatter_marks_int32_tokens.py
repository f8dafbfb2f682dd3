"""A right answer names the scatter with an int32 index, where the portable kernel needs int64, and gives the marked
line. No public report. Fix: `seen = blank.scatter(1, history.long(), 1.0)`
"""

# expect: converters fails scatter | expected dtype int64
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class RepetitionPenalty(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(20, 8), nn.Linear(8, 20)

    def forward(self, history):
        logits = self.head(self.embed(history).mean(1).tanh())
        blank = torch.zeros_like(logits)
        seen = blank.scatter(1, history, 1.0)  # GUILTY
        logits = logits - 1.5 * seen
        best = blank.scatter(1, logits.argmax(1, keepdim=True), 1.0)
        return logits.softmax(-1), best


def lower(model, history):
    length = torch.export.Dim("length", min=2, max=16)
    exported = torch.export.export(model, (history,), dynamic_shapes={"history": {1: length}})
    return to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch().buffer


model, history = RepetitionPenalty().eval(), torch.tensor([[3, 7, 1, 9, 4]], dtype=torch.int32)
model(history)
buffer = lower(model, history)
program = Runtime.get().load_program(buffer)
program.load_method("forward").execute([history])
