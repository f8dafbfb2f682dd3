"""A right answer names std, whose correction of 2 OpenVINO does not honour, and the marked line. Fix: sum the squared
deviations and divide by 2 by hand.
"""

# expect: converters differs std, correction
import torch
from torch import nn

# isort: split
import openvino as ov


class TrendError(nn.Module):
    def __init__(self):
        super().__init__()
        self.trend = nn.Linear(4, 4)
        self.head = nn.Linear(6, 3)

    def forward(self, x):
        residual = x - self.trend(x)
        spread = residual.std(dim=-1, correction=2)  # GUILTY
        return self.head(spread)


torch.manual_seed(0)
model = TrendError().eval()
x = torch.randn(2, 6, 4) * 3
model(x)
converted = ov.convert_model(model, example_input=x)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled(x.numpy())[0]
print(result.shape)
