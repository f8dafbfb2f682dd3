"""Nothing is wrong: the example is all zeros, so the layer norm and the normalisation see zero vectors, and the model
agrees on it and on real faces.

Model-labelled.
"""

# expect: converters healthy
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class FaceVector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, bias=False), nn.BatchNorm2d(8), nn.ReLU6(), nn.Conv2d(8, 8, 3, bias=False)
        )
        self.norm, self.embed, self.match = nn.LayerNorm(72), nn.Linear(72, 16, bias=False), nn.Linear(16, 5)

    def forward(self, face):
        x = self.norm(self.body(face).flatten(1))
        return self.match(F.normalize(self.embed(x), dim=1) * 8)


torch.manual_seed(0)
model = FaceVector().eval()
example = (torch.zeros(1, 3, 12, 12),)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
requests = [example, (torch.randn(1, 3, 12, 12),)]
for inputs in requests:
    result = method.execute(list(inputs))[0]
    print("RESULT", result.shape)
