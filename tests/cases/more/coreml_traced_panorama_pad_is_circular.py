"""A right answer says that Core ML's pad has only constant, reflect and replicate modes, not circular, and gives the
marked line. After pytorch/executorch#11710.
"""

# expect: converters fails pad | circular, reflect, replicate
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class PanoramaBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3)
        self.norm = nn.BatchNorm2d(8)

    def forward(self, x):
        y = nn.functional.pad(x, (0, 0, 1, 1), mode="replicate")
        y = nn.functional.pad(y, (1, 1, 0, 0), mode="circular")  # GUILTY
        y = self.norm(self.conv(y))
        return (x + y).relu()


model = nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(), PanoramaBlock(), nn.Conv2d(8, 1, 1)).eval()
example = torch.randn(1, 3, 8, 16)
model(example)
ct.convert(torch.jit.trace(model, example), inputs=[ct.TensorType(shape=example.shape)])
