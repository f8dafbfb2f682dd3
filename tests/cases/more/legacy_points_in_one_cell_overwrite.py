"""A right answer names index_add, which is exported as a scatter that keeps one of several points in a cell, and the
marked line. In the example every point has its own cell. From a sweep.

Fix: `empty.scatter_add(0, cells[:, None].expand(-1, 6), features)` in place of `empty.index_add(0, cells, features)`.

Model-labelled.
"""

# expect: torch differs index_add, scatter, duplicate
import torch
import onnxruntime
from torch import nn


class Pillars(nn.Module):
    def __init__(self):
        super().__init__()
        self.point, self.place = nn.Linear(4, 6), nn.Embedding(16, 6)
        self.head = nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 2, 1))

    def forward(self, points, cells):
        features = (self.point(points) + self.place(cells)).relu()
        empty = features.new_zeros(16, 6)
        grid = empty.index_add(0, cells, features)  # GUILTY
        return self.head(grid.t().reshape(1, 6, 4, 4))


torch.manual_seed(0)
model = Pillars().eval()
example = (torch.randn(12, 4), torch.arange(12))
torch.onnx.export(model, example, "pillars.onnx", input_names=["points", "cells"], dynamo=False)
session = onnxruntime.InferenceSession("pillars.onnx")
requests = [example, (torch.randn(12, 4), torch.randint(4, 9, (12,)))]
for inputs in requests:
    result = session.run(None, {"points": inputs[0].numpy(), "cells": inputs[1].numpy()})[0]
    print("RESULT", result.shape)
