"""A right answer says that the model converts but the interpreter cannot prepare MIRROR_PAD, as this reflect pad crops
with a negative amount, and gives the marked line.
"""

# expect: converters fails pad | negative
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(8, 8, 3, stride=2)
        self.merge = nn.Conv2d(16, 3, 1)

    def forward(self, skip):
        low = self.down(nn.functional.pad(skip, (1, 1, 1, 1), mode="reflect")).relu()
        up = nn.functional.interpolate(low, scale_factor=2)
        rows, columns = skip.shape[2] - up.shape[2], skip.shape[3] - up.shape[3]
        up = nn.functional.pad(up, (0, columns, 0, rows), mode="reflect")  # GUILTY
        return self.merge(torch.cat([skip, up], 1))


model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), Decoder(), nn.Tanh()).eval()
image = torch.randn(1, 3, 15, 15)
model(image)
litert_torch.convert(model, (image,))(image)
