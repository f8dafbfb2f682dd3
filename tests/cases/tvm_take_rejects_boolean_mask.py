"""A right answer says that indexing with a mask is imported as take, which needs integer indices and gets bool, and
gives the marked line.
"""

# expect: converters fails take, index | bool, integer
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class MaskedTotal(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.head = nn.Linear(8, 2)

    def forward(self, ids):
        hidden = self.embed(ids).tanh()
        real = ids != 0
        words = hidden[real]  # GUILTY
        return self.head(words.sum(0, keepdim=True))


model = MaskedTotal().eval()
ids = torch.tensor([7, 21, 4, 33, 0, 0])
model(ids)
tvm.compile(from_exported_program(torch.export.export(model, (ids,))), target="llvm")
