"""A right answer names the scatter_add on float16, which ScatterElements refuses at run time, and gives the marked
line. No public report. Fix: `grid = grid.float().scatter_add(0, index, features.float())`
"""

# expect: torch fails scatter_add, scatterelements | mlfloat16, float16
import torch
from torch import nn

# isort: split
import onnxruntime as ort


class Pillars(nn.Module):
    def __init__(self):
        super().__init__()
        self.point, self.head = nn.Linear(4, 8), nn.Linear(8, 3)

    def forward(self, points, cells):
        features = self.point(points).relu().half()
        index = cells[:, None].expand(-1, 8)
        counts = points.new_zeros(16).scatter_add(0, cells, torch.ones_like(points[:, 0]))
        grid = features.new_zeros(16, 8)
        grid = grid.scatter_add(0, index, features)  # GUILTY
        return self.head(grid.float() / counts.clamp(min=1)[:, None])


def export(model, feeds):
    count = torch.export.Dim("count")
    program = torch.onnx.export(model, kwargs=feeds, dynamic_shapes={name: {0: count} for name in feeds}, dynamo=True)
    return program.model_proto.SerializeToString()


model, feeds = Pillars().eval(), {"points": torch.randn(40, 4), "cells": torch.randint(16, (40,))}
model(**feeds)
session = ort.InferenceSession(export(model, feeds), providers=["CPUExecutionProvider"])
session.run(None, {name: value.numpy() for name, value in feeds.items()})
