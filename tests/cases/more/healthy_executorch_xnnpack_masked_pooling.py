"""Nothing is wrong: padded places hold minus infinity before the softmax, and every row keeps at least one real token.

Model-labelled.
"""

# expect: converters healthy
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Intent(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.salience, self.out = nn.Linear(8, 16), nn.Linear(16, 1), nn.Linear(16, 4)

    def forward(self, tokens, lengths):
        x = self.encode(tokens).tanh()
        padded = torch.arange(7) >= lengths.clamp(min=1)[:, None]
        scores = self.salience(x).squeeze(-1).masked_fill(padded, float("-inf"))
        pooled = (scores.softmax(-1)[..., None] * x).sum(1)
        return self.out(pooled)


torch.manual_seed(0)
model = Intent().eval()
example = (torch.randn(3, 7, 8), torch.tensor([7, 3, 1]))
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
requests = [example, (torch.randn(3, 7, 8), torch.tensor([2, 6, 4]))]
for inputs in requests:
    result = method.execute(list(inputs))[0]
    print("RESULT", result.shape)
