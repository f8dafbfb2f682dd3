"""A right answer says that fullgraph=True failed because Dynamo does not trace nn.LSTM, and gives the marked line.

Modelled on pytorch/pytorch#118740.
"""

# expect: torch fails lstm, rnn
import torch
from torch.nn import LSTM, Linear, Module

torch.manual_seed(0)


class Context(Module):
    def __init__(self):
        super().__init__()
        self.memory = LSTM(8, 8, batch_first=True)

    def forward(self, x):
        states, _ = self.memory(x)  # GUILTY
        return states[:, -1]


class Denoiser(Module):
    def __init__(self):
        super().__init__()
        self.front, self.context, self.gain = Linear(5, 8), Context(), Linear(8, 5)

    def forward(self, bands):
        return self.gain(self.context(self.front(bands))).sigmoid()


model = Denoiser().eval()


@torch.compile(fullgraph=True, backend="aot_eager")
def denoise(bands):
    return bands[:, -1] * model(bands)


denoise(torch.randn(2, 6, 5))
