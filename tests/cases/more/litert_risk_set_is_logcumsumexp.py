"""A right answer names logcumsumexp, which has no lowering, and the marked line. Fix: subtract the maximum, then exp,
cumsum and log, and add the maximum back.
"""

# expect: converters fails logcumsumexp
import torch
from torch import nn

# isort: split
import litert_torch


class Survival(nn.Module):
    def __init__(self):
        super().__init__()
        self.hazard = nn.Sequential(nn.Linear(6, 12), nn.Tanh(), nn.Linear(12, 8))
        self.head = nn.Linear(8, 2)

    def forward(self, x):
        hazard = self.hazard(x)
        at_risk = torch.logcumsumexp(hazard, dim=1)  # GUILTY
        return self.head(hazard - at_risk)


torch.manual_seed(0)
model = Survival().eval()
x = torch.randn(4, 6)
model(x)
converted = litert_torch.convert(model, (x,))
converted.export("model.tflite")
result = converted(x.numpy())
print(result.shape)
