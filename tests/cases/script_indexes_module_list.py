"""A right answer says that TorchScript can index a ModuleList only with a literal, at the marked line.

Follows pytorch 47496 and 39165. Fix: `outputs = [head(levels[i]) for i, head in enumerate(self.heads)]`.
"""

# expect: torch fails literal, modulelist
import torch
from torch import nn


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList(nn.Conv2d(4, 2, 1) for _ in range(2))

    def forward(self, levels: list[torch.Tensor]):
        outputs = [self.heads[i](levels[i]) for i in range(len(levels))]  # GUILTY
        return torch.cat([output.flatten(2) for output in outputs], 2)


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Conv2d(3, 4, 3, 2, 1), nn.Conv2d(4, 4, 3, 2, 1)])
        self.heads = Heads()

    def forward(self, image):
        fine = self.stages[0](image).relu()
        coarse = self.stages[1](fine).relu()
        return self.heads([fine, coarse])


torch.manual_seed(0)
torch.jit.script(Detector().eval()).save("detector.pt")
print("RESULT scripted")
