"""A right answer says that the program lowers and loads but does not run, as the portable gather kernel takes only an
int64 index and this one is int32, and gives the marked line.
"""

# expect: converters fails gather | int64, int32, long, dtype
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

torch.manual_seed(0)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 8)
        self.mix = nn.Linear(8, 8)
        self.head = nn.Linear(8, 20)

    def forward(self, tokens):
        hidden = self.mix(self.embed(tokens[:, :-1])).relu()
        scores = self.head(hidden).log_softmax(-1)
        chosen = scores.gather(2, tokens[:, 1:, None])  # GUILTY
        return chosen.squeeze(-1).mean(1)


model = Scorer().eval()
tokens = torch.randint(20, (2, 7), dtype=torch.int32)
model(tokens)
exported = torch.export.export(model, (tokens,))
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute([tokens])
