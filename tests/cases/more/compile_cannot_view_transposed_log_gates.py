"""A right answer names the view of a logsigmoid, whose result is contiguous in eager torch but keeps the transposed
strides when compiled, and gives the marked line. No public report. Fix: `decay = F.logsigmoid(gates).reshape(-1,
steps)`
"""

# expect: torch fails view, logsigmoid, log_sigmoid | cannot view a tensor
import torch
import torch.nn.functional as F
from torch import nn


class ForgetGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.value, self.out = nn.Linear(8, 4), nn.Linear(8, 4), nn.Linear(4, 8)

    def forward(self, x):
        batch, steps, _ = x.shape
        gates = self.gate(x).transpose(1, 2)
        values = self.value(x).transpose(1, 2).contiguous().view(-1, steps)
        decay = F.logsigmoid(gates).view(-1, steps)  # GUILTY
        state = (decay.cumsum(-1).exp() * values).view(batch, 4, steps)
        return x + self.out(state.transpose(1, 2))


def main():
    model, x = ForgetGate().eval(), torch.randn(2, 6, 8)
    model(x)
    model.compile(dynamic=True)
    model(x)


main()
