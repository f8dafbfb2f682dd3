"""A right answer names cdist with p=1, which the TorchScript exporter translates wrongly, and the marked line. Fix:
`(x[:, None] - self.prototypes).abs().sum(-1)`.
"""

# expect: torch differs cdist, sqrt, pow | mismatch, nan
import torch
import onnxruntime
from torch import nn


class Prototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 6))
        self.prototypes = nn.Parameter(torch.randn(5, 6))
        self.head = nn.Linear(5, 3)

    def forward(self, x):
        x = self.embed(x)
        distance = torch.cdist(x, self.prototypes, p=1)  # GUILTY
        return self.head(distance)


torch.manual_seed(0)
model = Prototypes().eval()
x = torch.randn(4, 10)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
