"""A right answer names the bilinear resize by 1.5 of an odd size, where XNNPACK samples by the ratio of the sizes and
torch by the factor, and the marked line. From a sweep.

Fix: `size=(10, 10)` in place of `scale_factor=1.5`.

Model-labelled.
"""

# expect: converters differs bilinear, interpolate, upsample, resize
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Zoom(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.refine, self.out = (
            nn.Conv2d(3, 8, 3, padding=1),
            nn.Conv2d(8, 8, 3, padding=1),
            nn.Conv2d(8, 3, 1),
        )

    def forward(self, thumbnail):
        x = self.stem(thumbnail).relu()
        x = F.interpolate(x, scale_factor=1.5, mode="bilinear")  # GUILTY
        x = x + self.refine(x).relu()
        x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
        return self.out(x).tanh()


torch.manual_seed(0)
model = Zoom().eval()
example = (torch.randn(1, 3, 7, 7),)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
result = method.execute(list(example))[0]
print("RESULT", result.shape)
