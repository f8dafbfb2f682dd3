"""A right answer names the three-dimensional transposed convolution, left as a StableHLO op that the interpreter
does not have, and gives the marked line. No public report. Fix: `x = F.interpolate(x, scale_factor=2)`
"""

# expect: converters fails conv_transpose3d, convtranspose3d, convolution | didn't find op, builtin opcode
import tempfile

import torch
from torch import nn

# isort: split
import litert_torch


class VoxelDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down, self.out = nn.Conv3d(1, 4, 2, 2), nn.Conv3d(5, 2, 1)
        self.up = nn.ConvTranspose3d(4, 4, 2, 2)

    def forward(self, volume):
        volume = volume.clamp(-3, 3) / 3
        x = self.down(volume).relu()
        x = self.up(x)  # GUILTY
        x = torch.cat([x.relu(), volume], 1)
        return self.out(x).softmax(1)


model, volume = VoxelDecoder().eval(), torch.randn(1, 1, 4, 4, 4)
model(volume)
with tempfile.TemporaryDirectory() as folder:
    litert_torch.convert(model, (volume,)).export(f"{folder}/voxels.tflite")
    loaded = litert_torch.load(f"{folder}/voxels.tflite")
    print(loaded(volume.numpy()).shape)
