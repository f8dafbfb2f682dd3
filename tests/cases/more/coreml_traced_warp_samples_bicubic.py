"""A right answer says that coremltools has no bicubic mode for grid_sample, and so raises a KeyError on the mode's
number, 2, and gives the marked line.
"""

# expect: converters fails grid_sample, gridsample | keyerror, int32(2), bicubic, interpolation
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class FlowWarp(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow = nn.Conv2d(8, 2, 3, padding=1)
        self.blend = nn.Conv2d(16, 3, 1)
        self.register_buffer("base", nn.functional.affine_grid(torch.eye(2, 3)[None], [1, 1, 16, 16], False))

    def forward(self, x):
        offset = self.flow(x).tanh().permute(0, 2, 3, 1) / 8
        coarse = nn.functional.grid_sample(x, self.base + offset, align_corners=False)
        fine = nn.functional.grid_sample(x, self.base - offset, mode="bicubic", align_corners=False)  # GUILTY
        return self.blend(torch.cat([coarse, fine], 1))


model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), FlowWarp(), nn.Sigmoid()).eval()
frame = torch.randn(1, 3, 16, 16)
model(frame)
ct.convert(torch.jit.trace(model, frame), inputs=[ct.TensorType(shape=frame.shape)])
