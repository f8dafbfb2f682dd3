"""A right answer names cummax, which the exporter cannot translate, and the marked line. Fix: take the maximum over a
lower-triangular mask.
"""

# expect: torch fails cummax
import torch
from torch import nn

# isort: split
import onnxruntime


class Risk(nn.Module):
    def __init__(self):
        super().__init__()
        self.returns = nn.Conv1d(3, 4, 3, padding=1)
        self.head = nn.Linear(12, 2)

    def forward(self, x):
        wealth = self.returns(x).tanh().cumsum(-1)
        peak = torch.cummax(wealth, dim=-1).values  # GUILTY
        return self.head(peak - wealth)


torch.manual_seed(0)
model = Risk().eval()
x = torch.randn(2, 3, 12)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
