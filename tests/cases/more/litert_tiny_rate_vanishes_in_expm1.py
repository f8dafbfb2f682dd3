"""A right answer names expm1, which is computed as exp minus one and so gives zero for tiny steps, and the marked
line. Fix: use the series where the step is small.
"""

# expect: converters differs expm1
import torch
from torch import nn

# isort: split
import litert_torch


class SlowState(nn.Module):
    def __init__(self):
        super().__init__()
        self.drive = nn.Linear(6, 8)
        self.log_rate = nn.Parameter(torch.linspace(-20, -2, 8))
        self.step = nn.Linear(6, 8)
        self.head = nn.Linear(8, 3)

    def forward(self, x):
        decay = -self.log_rate.exp() * self.step(x).sigmoid()
        gain = torch.expm1(decay) / decay  # GUILTY
        return self.head(gain * self.drive(x))


torch.manual_seed(0)
model = SlowState().eval()
x = torch.randn(4, 6)
model(x)
converted = litert_torch.convert(model, (x,))
converted.export("model.tflite")
result = converted(x.numpy())
print(result.shape)
