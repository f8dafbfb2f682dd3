"""A right answer names the argmax over a whole transposed map, which Inductor numbers in the order of memory, and the
marked line. From a sweep.

Fix: `by_column.flatten().argmax(0)` in place of `by_column.argmax()`.

Model-labelled.
"""

# expect: torch differs argmax
import torch
from torch import nn


class Pupil(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 6, 3, padding=1), nn.ReLU(), nn.Conv2d(6, 1, 3, padding=1))
        self.eyelid = nn.Linear(54, 3)

    def forward(self, eye):
        heat = self.body(eye)[0, 0]
        openness = self.eyelid(heat.flatten()).argmax(0)
        by_column = heat.t().sigmoid()
        peak = by_column.argmax()  # GUILTY
        column, row = peak // 6, peak % 6
        return torch.stack([column, row, openness]).float()


torch.manual_seed(0)
model = Pupil().eval()
example = (torch.randn(1, 1, 6, 9),)
model.requires_grad_(False)
exported = torch.export.export(model, example)
package = torch._inductor.aoti_compile_and_package(exported, package_path="pupil.pt2")
runner = torch._inductor.aoti_load_package(package)
result = runner(*example)
print("RESULT", result.shape)
