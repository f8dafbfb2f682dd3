"""A right answer says that litert_torch's lowering of sub does not take alpha, and names the marked line. Fix: `x -
0.3 * noise`.
"""

# expect: converters fails sub | alpha
import litert_torch
import torch
from torch import nn


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.noise = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.SiLU(), nn.Conv2d(8, 3, 3, padding=1))
        self.tone = nn.Conv2d(3, 3, 1)

    def forward(self, x):
        noise = self.noise(x)
        x = torch.sub(x, noise, alpha=0.3)  # GUILTY
        return self.tone(x).sigmoid()


torch.manual_seed(0)
model = Denoiser().eval()
x = torch.rand(1, 3, 8, 8)
model(x)
edge = litert_torch.convert(model, (x,))
edge.export("model.tflite")
result = edge(x.numpy())
print(result.shape)
