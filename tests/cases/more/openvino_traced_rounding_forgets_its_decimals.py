"""A right answer names round, whose decimals OpenVINO ignores, so the code is rounded to whole numbers, and the
marked line. Fix: `torch.round(code * 10) / 10`.
"""

# expect: converters differs round | mismatch
import openvino as ov
import torch
from torch import nn


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 4), nn.Tanh())
        self.decode = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 12))

    def forward(self, x):
        code = self.encode(x)
        code = torch.round(code, decimals=1)  # GUILTY
        return self.decode(code)


torch.manual_seed(0)
model = Codec().eval()
x = torch.randn(3, 12) * 2
model(x)
compiled = ov.Core().compile_model(ov.convert_model(model, example_input=x), "CPU")
result = compiled(x.numpy())[0]
print(result.shape)
