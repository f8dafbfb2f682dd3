"""A right answer names the relu of integer offsets, where the Core ML op takes only floats, and gives the marked
line. No public report. Fix: `distance = torch.maximum(offsets, torch.zeros_like(offsets))`
"""

# expect: converters fails relu | int32, type domain
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct
import numpy as np


def lag_bucket(steps):
    offsets = steps[:, -1:] - steps
    distance = F.relu(offsets)  # GUILTY
    return distance


class RecencyScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.features, self.age, self.score = nn.Linear(6, 8), nn.Embedding(32, 8), nn.Linear(8, 1)

    def forward(self, events, steps):
        x = F.relu(self.features(events))
        x = F.relu(x + self.age(lag_bucket(steps)))
        return self.score(x).squeeze(-1).softmax(-1)


def to_coreml(model, *example):
    model(*example)
    inputs = [ct.TensorType(shape=example[0].shape), ct.TensorType(shape=example[1].shape, dtype=np.int32)]
    return ct.convert(torch.jit.trace(model, example), inputs=inputs, convert_to="mlprogram", skip_model_load=True)


to_coreml(RecencyScorer().eval(), torch.randn(1, 7, 6), torch.randint(30, (1, 7)))
