"""A right answer names the float16 convolution, that its tfl.pad cannot be legalized in float16, and the marked line. After litert-torch 1053, which is open. Fix: `x = torch.conv2d(x, self.conv.weight.float(), self.conv.bias.float(), padding=1)`"""

# expect: converters fails conv | legalize
import litert_torch
import torch
from torch import nn


class HalfAdapter(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(8, 8, 3, padding=1).half()

    def forward(self, x):
        skip = x
        x = self.conv(x.half()).float()  # GUILTY
        return skip + x.relu()


class Stage(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1), nn.BatchNorm2d(8)

    def forward(self, x):
        return x + self.norm(self.conv(x)).relu()


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), Stage(), HalfAdapter(), Stage(), nn.Conv2d(8, 2, 1)
).eval()
inputs = (torch.randn(1, 3, 17, 17),)
model(*inputs)
edge = litert_torch.convert(model, inputs)
result = edge(*inputs)
print(result.shape)
