"""A right answer says that the guard on calls_seen failed on each call until the recompile limit was hit, and
gives the marked line.

Modelled on pytorch/pytorch#128319.
"""

# expect: torch warns calls_seen | limit
import torch
from torch import nn

torch.manual_seed(0)


class Warmup(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls_seen = 0

    def forward(self, x):
        gain = min(self.calls_seen, 100) / 100  # GUILTY
        return x * gain


def main():
    model = nn.Sequential(nn.Linear(4, 4), Warmup(), nn.Tanh())
    model.compile(backend="aot_eager")
    for step in range(12):
        model[1].calls_seen = step
        model(torch.randn(2, 4))


if __name__ == "__main__":
    main()
