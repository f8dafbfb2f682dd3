"""A right answer says that LocalResponseNorm becomes avg_pool3d, for which the runtime has no kernel, and names the
marked line. Fix: average the squares of neighbouring channels with avg_pool2d or with shifted slices.
"""

# expect: converters fails avg_pool3d, local_response_norm, LocalResponseNorm
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Classic(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 3)
        self.norm = nn.LocalResponseNorm(5, alpha=0.5)
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        x = self.first(x).relu()
        x = self.norm(x)  # GUILTY
        x = self.second(F.max_pool2d(x, 2, stride=2)).relu()
        return self.head(x.mean((2, 3)))


torch.manual_seed(0)
model = Classic().eval()
x = torch.randn(1, 3, 14, 14)
model(x)
exported = torch.export.export(model, (x,))
with open("model.pte", "wb") as file:
    file.write(to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch().buffer)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
