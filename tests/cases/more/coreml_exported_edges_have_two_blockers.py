"""A right answer names both hypot and softshrink, which coremltools lacks, and their lines. Fix: a square root of
squares, and `relu(strength - 0.2)`.
"""

# expect: converters fails hypot | softshrink
# miss: Only the first blocker is listed.
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class Edges(nn.Module):
    def __init__(self):
        super().__init__()
        self.across = nn.Conv2d(1, 4, 3, padding=1)
        self.down = nn.Conv2d(1, 4, 3, padding=1)
        self.merge = nn.Conv2d(4, 1, 1)

    def forward(self, x):
        across, down = self.across(x), self.down(x)
        strength = torch.hypot(across, down)  # GUILTY
        clean = F.softshrink(strength, 0.2)  # GUILTY
        return self.merge(clean).sigmoid()


torch.manual_seed(0)
model = Edges().eval()
x = torch.randn(1, 1, 12, 12)
model(x)
exported = torch.export.export(model, (x,)).run_decompositions({})
ct.convert(exported, convert_to="neuralnetwork").save("model.mlmodel")
