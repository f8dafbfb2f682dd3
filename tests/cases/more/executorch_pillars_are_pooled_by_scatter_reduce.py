"""A right answer says that the runtime has no kernel for scatter_reduce and gives the marked line. Fix: a masked
maximum over a one-hot table of cells.
"""

# expect: converters fails scatter_reduce | missing, not found, kernel
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Pillars(nn.Module):
    def __init__(self):
        super().__init__()
        self.point = nn.Sequential(nn.Linear(3, 8), nn.ReLU())
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        features = self.point(x)
        cell = (x[:, :1] * 4).long().clamp(0, 3).expand(-1, 8)
        empty = features.new_zeros(4, 8)
        pooled = empty.scatter_reduce(0, cell, features, "amax")  # GUILTY
        return self.head(pooled)


torch.manual_seed(0)
model = Pillars().eval()
x = torch.rand(20, 3)
model(x)
lowered = to_edge_transform_and_lower(torch.export.export(model, (x,))).to_executorch()
with open("model.pte", "wb") as file:
    lowered.write_to_file(file)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
