"""A right answer names the ReLU and hardtanh after a convolution, of which XNNPACK keeps only the second's limits, so
negative values pass, and the marked line. From a sweep.

Fix: `F.hardtanh(self.detail(x), 0.0, 1.0)` in place of `F.hardtanh(self.detail(x).relu(), -1.0, 1.0)`.

Model-labelled.
"""

# expect: converters differs hardtanh, relu, clamp, conv
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Highlights(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.detail = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 3, padding=1)
        self.tone, self.paint = nn.Conv2d(8, 8, 1), nn.Conv2d(8, 3, 1)

    def forward(self, photo):
        x = self.stem(photo).relu()
        tone = F.hardtanh(self.tone(x), -1.0, 1.0)
        detail = F.hardtanh(self.detail(x).relu(), -1.0, 1.0)  # GUILTY
        mixed = detail * tone.sigmoid() + detail
        return self.paint(mixed)


torch.manual_seed(0)
model = Highlights().eval()
example = (torch.randn(1, 3, 12, 12) * 2,)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
result = method.execute(list(example))[0]
print("RESULT", result.shape)
