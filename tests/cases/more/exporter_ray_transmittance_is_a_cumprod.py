"""A right answer names cumprod, which the exporter cannot translate, and the marked line. Fix: the factors are
positive, so `clear.log().cumsum(1).exp()` gives the same transmittance.
"""

# expect: torch fails cumprod
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


class Radiance(nn.Module):
    def __init__(self):
        super().__init__()
        self.field = nn.Sequential(nn.Linear(3, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU())
        self.density, self.colour = nn.Linear(16, 1), nn.Linear(16, 3)

    def forward(self, x):
        features = self.field(x)
        alpha = 1 - torch.exp(-F.softplus(self.density(features)) * 0.2)
        clear = torch.cat([torch.ones_like(alpha[:, :1]), 1 - alpha[:, :-1] + 1e-10], 1)
        reaching = torch.cumprod(clear, 1)  # GUILTY
        return (alpha * reaching * self.colour(features).sigmoid()).sum(1)


torch.manual_seed(0)
model = Radiance().eval()
x = torch.randn(4, 12, 3)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
