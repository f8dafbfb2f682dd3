"""A right answer names remainder, whose integer kernel keeps the sign of a negative hour, and the marked line. Fix:
add 24 before taking the remainder.
"""

# expect: converters differs remainder, modulo
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class Demand(nn.Module):
    def __init__(self):
        super().__init__()
        self.clock = nn.Sequential(nn.Linear(1, 8), nn.Tanh())
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        shifted = x - 8
        hour = shifted % 24  # GUILTY
        return self.head(self.clock(hour.float().unsqueeze(-1) / 12))


torch.manual_seed(0)
model = Demand().eval()
x = torch.arange(24).reshape(2, 12)
model(x)
lowered = to_edge_transform_and_lower(torch.export.export(model, (x,))).to_executorch()
with open("model.pte", "wb") as file:
    lowered.write_to_file(file)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
