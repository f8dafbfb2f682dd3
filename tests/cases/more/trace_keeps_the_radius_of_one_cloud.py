"""A right answer says that item() froze the example's radius in the trace, so larger clouds are not brought to the unit
sphere, and names the marked line.

Fix: `.max()` in place of `.max().item()`.

Model-labelled.
"""

# expect: torch differs item, constant, baked, frozen, trac, python
import torch
from torch import nn


def to_unit_sphere(points):
    centred = points - points.mean(1, keepdim=True)
    radius = centred.norm(dim=-1).max().item()  # GUILTY
    return centred / radius


class Shapes(nn.Module):
    def __init__(self):
        super().__init__()
        self.each = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 24), nn.ReLU())
        self.whole = nn.Sequential(nn.Linear(24, 16), nn.ReLU(), nn.Linear(16, 5))
        self.register_buffer("temperature", torch.tensor(0.5))

    def forward(self, points):
        x = self.each(to_unit_sphere(points))
        return self.whole(x.max(1).values) / self.temperature.item()


torch.manual_seed(0)
model = Shapes().eval()
example = (torch.randn(1, 32, 3),)
torch.jit.trace(model, example).save("shapes.pt")
loaded = torch.jit.load("shapes.pt")
requests = [example, (torch.randn(1, 32, 3) * 6 + 2,)]
for inputs in requests:
    result = loaded(*inputs)
    print("RESULT", result.shape)
