"""A right answer names the assignment through two index tensors into a tensor of three axes, where Relax wants one
per axis, and gives the marked line. No public report. Fix: `canvas[rows[:, None], columns[:, None],
torch.arange(6)] = pillars`
"""

# expect: converters fails index_put, indexput, setitem | number of index tensors
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class PillarScatter(nn.Module):
    def __init__(self):
        super().__init__()
        self.point, self.conv = nn.Linear(4, 6), nn.Conv2d(6, 2, 3)

    def forward(self, points, rows, columns):
        pillars = self.point(points).relu()
        canvas = torch.zeros(8, 8, 6)
        canvas[rows, columns] = pillars  # GUILTY
        image = canvas.permute(2, 0, 1).unsqueeze(0)
        return self.conv(image).sigmoid().flatten(1) * 2


model = PillarScatter().eval()
example = (torch.randn(3, 4), torch.tensor([0, 2, 5]), torch.tensor([1, 7, 3]))
model(*example)
module = from_exported_program(torch.export.export(model, example))
machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*(tvm.runtime.tensor(t.numpy()) for t in example))
