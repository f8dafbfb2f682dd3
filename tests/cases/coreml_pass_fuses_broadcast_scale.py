"""A right answer names the mul and add (or the batch_norm that fuse_elementwise_to_batchnorm makes of them), that the pass changed the shape from 6 channels to 1, and the marked line. After coremltools 2020, worked round there by skipping the pass. Fix: `logits = level.expand(-1, 6, -1, -1) * self.slope + self.offset`"""

# expect: converters fails mul, add, batch_norm | fuse_elementwise_to_batchnorm, compatible subtype
import coremltools as ct
import torch
from torch import nn


class Affine(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(1, width, 1, 1) + 0.5)
        self.shift = nn.Parameter(torch.randn(1, width, 1, 1))

    def forward(self, x):
        return x * self.gain + self.shift


class DepthBins(nn.Module):
    def __init__(self):
        super().__init__()
        self.level = nn.Conv2d(8, 1, 1)
        self.register_buffer("slope", torch.arange(1.0, 7.0).view(1, 6, 1, 1))
        self.register_buffer("offset", torch.randn(1, 6, 1, 1))
        self.register_buffer("centres", torch.linspace(0.5, 8, 6).view(1, 6, 1, 1))

    def forward(self, x):
        level = self.level(x).sigmoid()
        logits = level * self.slope + self.offset  # GUILTY
        weights = logits.softmax(1)
        return (weights * self.centres).sum(1)


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1),
    nn.ReLU(),
    Affine(8),
    nn.MaxPool2d(2),
    nn.Conv2d(8, 8, 3, padding=1),
    nn.ReLU(),
    Affine(8),
    DepthBins(),
).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
ct.convert(torch.jit.trace(model, inputs), inputs=[ct.TensorType(shape=x.shape) for x in inputs])
