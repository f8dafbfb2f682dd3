"""A right answer says that topk with largest=False becomes a sort that the interpreter lacks, and gives the marked
line. Fix: `-(-distance).topk(3).values`.
"""

# expect: converters fails topk, top_k, sort
import torch
from torch import nn

# isort: split
import litert_torch


class Novelty(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(6, 8), nn.Tanh())
        self.memory = nn.Parameter(torch.randn(12, 8))
        self.score = nn.Linear(3, 1)

    def forward(self, x):
        distance = (self.embed(x)[:, None] - self.memory).square().sum(-1)
        nearest = distance.topk(3, largest=False).values  # GUILTY
        return self.score(nearest)


torch.manual_seed(0)
model = Novelty().eval()
x = torch.randn(4, 6)
model(x)
converted = litert_torch.convert(model, (x,))
converted.export("model.tflite")
result = converted(x.numpy())
print(result.shape)
