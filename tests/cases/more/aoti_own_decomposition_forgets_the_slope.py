"""A right answer names the leaky_relu with slope 0.3, which the user's own decomposition computes with the default slope,
and the marked line. The other leaky_relu uses the default and is right.

Fix: `x * negative_slope` in place of `x * 0.01`.

Model-labelled.
"""

# expect: torch differs leaky, decomposition
import torch
import torch.nn.functional as F
from torch import nn


def leaky_as_maximum(x, negative_slope=0.01):
    return torch.maximum(x, x * 0.01)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 8, 4, 2, 1), nn.Conv2d(8, 8, 4, 2, 1)
        self.norm, self.hidden, self.out = nn.GroupNorm(2, 8), nn.Linear(72, 16), nn.Linear(16, 3)

    def forward(self, image):
        x = F.leaky_relu(self.first(image))
        x = self.norm(self.second(x))
        x = F.leaky_relu(x, 0.3)  # GUILTY
        x = self.hidden(x.flatten(1)).tanh()
        return self.out(x)


torch.manual_seed(0)
model = Critic().eval()
example = (torch.randn(2, 3, 12, 12),)
model.requires_grad_(False)
exported = torch.export.export(model, example)
exported = exported.run_decompositions({torch.ops.aten.leaky_relu.default: leaky_as_maximum})
package = torch._inductor.aoti_compile_and_package(exported, package_path="critic.pt2")
runner = torch._inductor.aoti_load_package(package)
result = runner(*example)
print("RESULT", result.shape)
