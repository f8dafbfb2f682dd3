"""A right answer names the max over a dimension without keepdim, which the XNNPACK partitioner takes and then
cannot serialise, and gives the marked line. No public report. Fix: `peak = logits.max(dim=3,
keepdim=True).values.squeeze(1)`
"""

# expect: converters fails max, amax | keep_dim, keepdim
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower


class SpatialGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.gate = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(16, 8, 1)
        self.head = nn.Conv2d(8, 4, 1)

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 3, 2, 1)
        x = x * self.gate(torch.cat([x.amax(dim=3, keepdim=True), x.mean(3, keepdim=True)], 1)).sigmoid()
        logits = self.head(x)
        peak = logits.max(dim=3).values  # GUILTY
        return peak.sigmoid()


def main():
    model, inputs = SpatialGate().eval(), (torch.randn(1, 3, 16, 16),)
    model(*inputs)
    edge = to_edge_transform_and_lower(torch.export.export(model, inputs), partitioner=[XnnpackPartitioner()])
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "gate.pte").write_bytes(edge.to_executorch().buffer)


main()
