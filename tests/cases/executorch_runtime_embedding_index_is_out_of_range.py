"""A right answer says that the kernel of embedding met an index beyond its table when the program ran, and gives the
marked line.
"""

# expect: converters fails embedding | index, indices, range
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge
from executorch.runtime import Runtime

torch.manual_seed(0)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(100, 8)
        self.cases = nn.Embedding(4, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, words, cases):
        vectors = self.words(words)
        vectors = vectors + self.cases(cases)  # GUILTY
        return self.head(vectors.tanh())


words = torch.tensor([[1, 50, 99]])
program = to_edge(torch.export.export(Tagger().eval(), (words, words % 4))).to_executorch()
method = Runtime.get().load_program(program.buffer).load_method("forward")
method.execute([words, words % 5])
