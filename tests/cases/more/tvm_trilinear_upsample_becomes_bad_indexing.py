"""A right answer names the trilinear interpolation, decomposed into indexing whose index shapes the frontend cannot
broadcast, and gives the marked line. No public report. Fix: `up = low.repeat_interleave(2, 2).repeat_interleave(2,
3).repeat_interleave(2, 4)`
"""

# expect: converters fails interpolate, trilinear, upsample, index | cannot broadcast
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class VolumeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.down = nn.Conv3d(1, 4, 3, padding=1), nn.Conv3d(4, 4, 2, stride=2)
        self.head = nn.Conv3d(8, 2, 1)

    def forward(self, scan):
        skip = self.stem((scan - scan.mean()) * 0.5).relu()
        low = F.leaky_relu(self.down(skip))
        up = F.interpolate(low, scale_factor=2, mode="trilinear")  # GUILTY
        return self.head(torch.cat([skip, up], 1)).softmax(1)


model, scan = VolumeNet().eval(), torch.randn(1, 1, 8, 8, 8)
with torch.no_grad():
    model(scan)
    module = from_exported_program(torch.export.export(model, (scan,)), keep_params_as_input=True)
module, params = relax.frontend.detach_params(module)
tvm.compile(module, target="llvm")
