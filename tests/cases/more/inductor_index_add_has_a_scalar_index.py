"""A right answer names the index_add with a zero-dimensional index, whose index_put Inductor fails to lower, and
gives the marked line. No public report. Fix: `memory = memory.index_add(1, slot[None], update)`
"""

# expect: torch fails index_add, index_put | loweringexception, assertionerror
import torch
from torch import nn


class SlotMemory(nn.Module):
    def __init__(self):
        super().__init__()
        self.write, self.read = nn.Linear(8, 8), nn.Linear(8, 4)

    def forward(self, memory, token, slot, shared):
        update = self.write(token).tanh()[:, None]
        memory = memory.index_add(1, shared, 0.1 * update.expand(-1, 2, -1))
        memory = memory.index_add(1, slot, update)  # GUILTY
        weights = (memory * update).sum(-1, keepdim=True).softmax(1)
        return self.read((weights * memory).sum(1)), memory


def main():
    model = SlotMemory().eval()
    inputs = (torch.randn(2, 6, 8), torch.randn(2, 8), torch.tensor(3), torch.tensor([0, 1]))
    with torch.no_grad():
        model(*inputs)
        torch.compile(model, fullgraph=True)(*inputs)


if __name__ == "__main__":
    main()
