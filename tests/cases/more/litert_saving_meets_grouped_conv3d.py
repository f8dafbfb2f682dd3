"""A right answer names the grouped 3D convolution, which stays a tf.Conv3D that the flatbuffer cannot hold, and
gives the marked line. No public report. Fix: `y = torch.cat([F.conv3d(a, w, b, padding=1) for a, w, b in
zip(y.chunk(2, 1), self.grouped.weight.chunk(2), self.grouped.bias.chunk(2))], 1)`
"""

# expect: converters fails conv3d, convolution | tf select, not supported by the native
import tempfile

import torch
from torch import nn

# isort: split
import litert_torch


class Bottleneck(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.expand = nn.Conv3d(3, 4, 3, padding=1), nn.Conv3d(4, 8, 1)
        self.grouped, self.reduce = nn.Conv3d(8, 8, 3, padding=1, groups=2), nn.Conv3d(8, 4, 1)
        self.head = nn.Linear(4, 6)

    def forward(self, clip):
        x = self.stem(clip).relu()
        y = self.expand(x).relu()
        y = self.grouped(y)  # GUILTY
        y = self.reduce(y.relu())
        y += x
        return self.head(y.mean((2, 3, 4)))


model, clip = Bottleneck().eval(), torch.randn(1, 3, 4, 8, 8)
model(clip)
with tempfile.TemporaryDirectory() as folder:
    litert_torch.convert(model, (clip,)).export(f"{folder}/video.tflite")
    litert_torch.load(f"{folder}/video.tflite")(clip.numpy())
