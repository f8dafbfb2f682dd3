"""OpenVINO's PyTorch frontend lacks nan_to_num and logit. A right answer names both with their lines. Fix:
`torch.where(x.isnan(), 0.0, x)` for readings that are never infinite, and `(p / (1 - p)).log()` after a clamp.
"""

# expect: converters fails nan_to_num | logit
import openvino as ov
import torch
from torch import nn


class Risk(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 4), nn.Sigmoid())
        self.calibrate = nn.Linear(1, 1)

    def forward(self, x):
        x = torch.nan_to_num(x, nan=0.0)  # GUILTY
        votes = self.body(x).mean(1, keepdim=True)
        odds = torch.logit(votes, eps=1e-4)  # GUILTY
        return self.calibrate(odds).sigmoid()


torch.manual_seed(0)
model = Risk().eval()
x = torch.randn(5, 6)
x[1, 2] = x[3, 0] = float("nan")
model(x)
compiled = ov.Core().compile_model(ov.convert_model(model, example_input=x), "CPU")
result = compiled(x.numpy())[0]
print(result.shape)
