"""A right answer says that coremltools has no conversion for upsample_bicubic2d, which the bicubic interpolate
becomes, and gives the marked line.
"""

# expect: converters fails bicubic | unsupported, not supported, notimplemented, not implemented
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class Upscaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU())
        self.tail = nn.Conv2d(8, 3, 3, padding=1)

    def forward(self, x):
        detail = nn.functional.interpolate(self.body(x), scale_factor=2, mode="nearest")
        base = nn.functional.interpolate(x, scale_factor=2, mode="bicubic")  # GUILTY
        return base + self.tail(detail)


model = Upscaler().eval()
example = torch.randn(1, 3, 16, 16)
model(example)
ct.convert(torch.export.export(model, (example,)).run_decompositions({}))
