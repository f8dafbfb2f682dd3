"""A right answer says that litert-torch has no lowering for aten.normal_functional, which the in-place normal_
becomes, and gives the marked line. After google-ai-edge/litert-torch#678.
"""

# expect: converters fails normal | lowering, unsupported, not supported
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class StyleConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1)
        self.strength = nn.Parameter(torch.full((1,), 0.1))

    def forward(self, x):
        y = self.conv(nn.functional.interpolate(x, scale_factor=2))
        batch, _, height, width = y.shape
        noise = y.new_empty(batch, 1, height, width).normal_()  # GUILTY
        y = y + self.strength * noise
        return nn.functional.leaky_relu(y, 0.2)


model = nn.Sequential(nn.Conv2d(3, 8, 1), StyleConv(), nn.Conv2d(8, 3, 1)).eval()
example = torch.randn(1, 3, 8, 8)
model(example)
litert_torch.convert(model, (example,))
