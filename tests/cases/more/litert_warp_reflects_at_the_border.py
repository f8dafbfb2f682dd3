"""A right answer names the grid_sample with reflection padding, whose decomposition compares int8 values that
tfl.equal does not take, and gives the marked line. No public report. Fix: `return F.grid_sample(image, grid,
padding_mode="border", align_corners=False)`
"""

# expect: converters fails grid_sample, grid_sampler, tfl.equal | failed to legalize, xi8
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


def warp(image, grid):
    return F.grid_sample(image, grid, padding_mode="reflection", align_corners=False)  # GUILTY


class Stabiliser(nn.Module):
    def __init__(self):
        super().__init__()
        self.flow, self.refine = nn.Conv2d(3, 2, 3, padding=1), nn.Conv2d(3, 3, 1)
        self.register_buffer("base", F.affine_grid(torch.eye(2, 3)[None], (1, 3, 6, 6), align_corners=False))

    def forward(self, frame):
        offset = self.flow(frame).tanh().permute(0, 2, 3, 1)
        steady = warp(frame, self.base + 0.1 * offset)
        same = (steady.argmax(1) == frame.argmax(1)).float()
        return (steady + self.refine(steady)).clamp(0, 1), same


model, frame = Stabiliser().eval(), torch.rand(1, 3, 6, 6)
model(frame)
edge = litert_torch.signature("stabilise", model, (frame,)).convert()
edge(frame, signature_name="stabilise")
