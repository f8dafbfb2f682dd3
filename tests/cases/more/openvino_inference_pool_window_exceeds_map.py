"""A right answer names the ceil_mode max pool whose window of 3 is larger than its 2x2 map, which torch allows but OpenVINO refuses at inference, and gives the marked line. No public report. Fix: `x = F.max_pool2d(x, 2)`"""

# expect: converters fails max_pool2d, maxpool | larger than the data shape, kernel after dilation
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Squeezer(nn.Module):
    def __init__(self):
        super().__init__()
        self.second, self.third = nn.Conv2d(8, 8, 3, padding=1), nn.Conv2d(8, 16, 3)
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        x = F.max_pool2d(x, 3, 2, ceil_mode=True)
        x = self.second(x).relu()
        x = F.max_pool2d(x, 3, 2, ceil_mode=True)
        x = self.third(x).relu()
        x = F.max_pool2d(x, 3, 2, ceil_mode=True)  # GUILTY
        return self.head(x.mean((2, 3)))


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), Squeezer()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU")
compiled([x.numpy() for x in inputs])
