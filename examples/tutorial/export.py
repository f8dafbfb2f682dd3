"""Exports a small edge detector to ONNX. The export fails, and the tutorial finds out why."""

import torch
from torch import nn


class Edges(nn.Module):
    def __init__(self):
        super().__init__()
        self.gradients = nn.Conv2d(3, 2, 3, padding=1)
        self.head = nn.Conv2d(1, 1, 1)

    def forward(self, image):
        dx, dy = self.gradients(image).chunk(2, dim=1)
        strength = torch.hypot(dx, dy)
        return self.head(strength).sigmoid()


torch.manual_seed(0)
torch.onnx.export(Edges().eval(), (torch.rand(1, 3, 32, 32),), "edges.onnx", output_names=["edges"])
