"""A right answer says that the input has 48 frames while memory was planned for at most 32. The model is healthy; the
mistake is in the marked set-up line. Fix: raise `max` to the longest clip that will be served.
"""

# expect: converters fails resize, bound, capacity, shape
# miss: The line that declares the bound is not known.
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Spotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv1d(6, 8, 3, padding=1), nn.ReLU(), nn.Conv1d(8, 8, 3, padding=1), nn.ReLU())
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        return self.head(self.body(x).mean(2))


torch.manual_seed(0)
model = Spotter().eval()
x = torch.randn(1, 6, 16)
model(x)
frames = torch.export.Dim("frames", min=4, max=32)  # GUILTY
exported = torch.export.export(model, (x,), dynamic_shapes=({2: frames},))
x = torch.randn(1, 6, 48)
with open("model.pte", "wb") as file:
    file.write(to_edge_transform_and_lower(exported).to_executorch().buffer)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
