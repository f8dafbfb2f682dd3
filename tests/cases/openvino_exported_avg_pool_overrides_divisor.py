"""A right answer says that OpenVINO's PyTorch frontend converts avg_pool2d, but not with divisor_override, and gives
the marked line.
"""

# expect: converters fails avg_pool2d | divisor
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class CountPerCell(nn.Module):
    def forward(self, density):
        smooth = nn.functional.avg_pool2d(density.relu(), 3, stride=1, padding=1)
        counts = nn.functional.avg_pool2d(smooth, 4, divisor_override=1)  # GUILTY
        return counts.flatten(1)


model = nn.Sequential(nn.Conv2d(3, 1, 3, padding=1), CountPerCell()).eval()
image = torch.randn(1, 3, 16, 16)
model(image)
ov.convert_model(torch.export.export(model, (image,)))
