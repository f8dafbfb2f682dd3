"""A right answer says that coremltools converts max_pool2d only with a dilation of 1, while the second of these pools
has 2, and gives the marked line.
"""

# expect: converters fails max_pool, maxpool | dilation, dilated
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class Context(nn.Module):
    def __init__(self):
        super().__init__()
        self.fuse = nn.Conv2d(16, 8, 1)

    def forward(self, x):
        near = nn.functional.max_pool2d(x, 3, stride=1, padding=1)
        far = nn.functional.max_pool2d(x, 2, stride=1, padding=1, dilation=2)  # GUILTY
        return self.fuse(torch.cat([near, far], dim=1))


model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), Context()).eval()
example = torch.randn(1, 3, 34, 34)
model(example)
ct.convert(torch.jit.trace(model, example), inputs=[ct.TensorType(shape=example.shape)])
