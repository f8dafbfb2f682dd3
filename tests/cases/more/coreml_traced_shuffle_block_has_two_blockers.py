"""coremltools converts neither channel_shuffle nor lerp. A right answer names both with their lines. Fix: shuffle by
reshape and transpose, and blend with `x + weight * (y - x)`.
"""

# expect: converters fails channel_shuffle | lerp
import coremltools as ct
import torch
import torch.nn.functional as F
from torch import nn


class Shuffle(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.first, self.second = nn.Conv2d(8, 8, 1, groups=2), nn.Conv2d(8, 8, 3, padding=1, groups=2)
        self.blend = nn.Parameter(torch.randn(1, 8, 1, 1))
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x).relu()
        y = F.channel_shuffle(self.first(x).relu(), 2)  # GUILTY
        y = self.second(y)
        x = torch.lerp(x, y, self.blend.sigmoid())  # GUILTY
        return self.head(x.mean((2, 3)))


torch.manual_seed(0)
model = Shuffle().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
traced = torch.jit.trace(model, x)
converted = ct.convert(traced, inputs=[ct.TensorType(name="x", shape=x.shape)], skip_model_load=True)
print(converted.get_spec().description.output)
