"""A right answer names the index_add, which converts to a STABLEHLO_SCATTER whose computation the interpreter fails to prepare, and gives the marked line. No public report. Fix: `summed = (self.target[None] == torch.arange(5)[:, None]).float() @ messages`"""

# expect: converters fails index_add, scatter, index_put | failed to prepare, only update
import torch
from torch import nn

# isort: split
import litert_torch


class GraphLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.message, self.update = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(16, 2)
        self.register_buffer("source", torch.tensor([0, 1, 2, 3, 4, 0]))
        self.register_buffer("target", torch.tensor([1, 2, 3, 4, 0, 2]))

    def forward(self, nodes):
        hidden = self.encode(nodes).relu()
        senders = hidden.index_select(0, self.source)
        receivers = hidden.index_select(0, self.target)
        messages = self.message(senders - receivers).tanh()
        summed = hidden.index_add(0, self.target, messages)  # GUILTY
        return self.update(torch.cat([hidden, summed], 1)).softmax(-1)


torch.manual_seed(0)
model = GraphLayer().eval()
inputs = (torch.randn(5, 4),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
edge(*inputs)
