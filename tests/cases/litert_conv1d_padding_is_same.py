"""A right answer says that litert-torch cannot rewrite a conv1d whose padding is the string "same", as it treats the
string as a list of sizes, and gives the marked line.
"""

# expect: converters fails conv | padding, same
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class TemporalBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.reduce = nn.Conv1d(8, 4, 1)
        self.weight = nn.Parameter(torch.randn(8, 4, 5) / 5)

    def forward(self, x):
        y = self.reduce(x).relu()
        y = nn.functional.conv1d(y, self.weight, padding="same")  # GUILTY
        return x + y


model = nn.Sequential(nn.Conv1d(3, 8, 3, padding=1), nn.ReLU(), TemporalBlock()).eval()
example = torch.randn(1, 3, 32)
model(example)
litert_torch.convert(model, (example,))
