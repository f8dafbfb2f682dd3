"""A right answer names the time dimension, that the Python loop fixed it at 7, and the marked line.

Modelled on pytorch/pytorch#126339.
"""

# expect: torch fails time | specializ, specialis, constant, fixed, static
import torch
from torch import nn
from torch.export import Dim, export

torch.manual_seed(0)


class Recurrence(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)

    def forward(self, steps):
        state = torch.zeros_like(steps[:, 0])
        for index in range(steps.size(1)):  # GUILTY
            state = torch.tanh(self.mix(state) + steps[:, index])
        return state


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(13, 8), Recurrence(8))
        self.head = nn.Linear(8, 2)

    def forward(self, mfcc):
        return self.head(self.encoder(mfcc))


def main():
    shapes = {"mfcc": {0: Dim("clips"), 1: Dim("time", min=2, max=500)}}
    export(Spotter().eval(), (), {"mfcc": torch.randn(3, 7, 13)}, dynamic_shapes=shapes)


if __name__ == "__main__":
    main()
