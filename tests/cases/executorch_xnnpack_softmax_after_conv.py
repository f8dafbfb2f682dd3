"""A right answer names the softmax over the last axis, which XNNPACK runs on the convolution's channels-last layout, a mismatch, and the marked line. From a sweep. Fix: `weights = scores.flatten(1, 2).softmax(-1).unflatten(1, (4, 6))`"""

# expect: converters differs softmax | mismatch
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class LanePosition(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Conv2d(8, 4, 1)
        self.register_buffer("columns", torch.linspace(-1, 1, 10))

    def forward(self, x):
        scores = self.score(x)
        weights = scores.softmax(-1)  # GUILTY
        return (weights * self.columns).sum(-1)


class Lanes(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()
        )
        self.position = LanePosition()
        self.kind = nn.Linear(8, 4)

    def forward(self, image):
        x = self.stem(image)
        kind = self.kind(x.mean((2, 3))).softmax(-1)
        return torch.cat([kind, self.position(x).flatten(1)], 1)


torch.manual_seed(0)
model = Lanes().eval()
inputs = (torch.randn(1, 3, 12, 20) * 3,)
model(*inputs)
exported = torch.export.export(model, inputs)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
result = program.load_method("forward").execute(list(inputs))[0]
print(result.shape)
