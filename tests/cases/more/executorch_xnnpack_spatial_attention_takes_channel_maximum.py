"""A right answer names the maximum over the channel axis, which XNNPACK claims but can only do over height or
width, and gives the marked line. No public report. Fix: `peak = x.topk(1, dim=1).values`
"""

# expect: converters fails max, amax | only supports dim
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class SpatialAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.gate, self.head = nn.Conv2d(3, 8, 3), nn.Conv2d(2, 1, 3, padding=1), nn.Linear(8, 4)

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 2, 2)
        average = x.mean(1, keepdim=True)
        peak = torch.max(x, dim=1, keepdim=True)[0]  # GUILTY
        x = x * self.gate(torch.cat([average, peak], 1)).sigmoid()
        return self.head(x.mean((2, 3)))


def main():
    model, image = SpatialAttention().eval(), torch.randn(1, 3, 14, 14)
    model(image)
    edge = to_edge_transform_and_lower(torch.export.export(model, (image,)), partitioner=[XnnpackPartitioner()])
    print(len(edge.to_executorch().buffer))


if __name__ == "__main__":
    main()
