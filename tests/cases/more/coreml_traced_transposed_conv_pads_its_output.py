"""A right answer names the transposed convolution with output_padding and no padding, on which the frontend iterates over None, and gives the marked line. No public report. Fix: `x = F.pad(F.conv_transpose2d(x, self.up_odd.weight, self.up_odd.bias, stride=2), (0, 1, 0, 1))`"""

# expect: converters fails conv_transpose, convtranspose, convolution | nonetype, not iterable, output_padding
import torch
from torch import nn

# isort: split
import coremltools as ct


class Hourglass(nn.Module):
    def __init__(self):
        super().__init__()
        self.down1, self.down2 = nn.Conv2d(8, 8, 2, stride=2), nn.Conv2d(8, 8, 2, stride=2)
        self.up_even = nn.ConvTranspose2d(8, 8, 2, stride=2)
        self.up_odd = nn.ConvTranspose2d(8, 8, 2, stride=2, output_padding=1)
        self.head = nn.Conv2d(16, 2, 1)

    def forward(self, full):
        half = self.down1(full).relu()
        x = self.down2(half).relu()
        x = self.up_even(x)
        x = (x + half).relu()
        x = self.up_odd(x)  # GUILTY
        return self.head(torch.cat([x.relu(), full], 1))


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), Hourglass()).eval()
inputs = (torch.randn(1, 3, 17, 17),)
model(*inputs)
ct.convert(torch.jit.trace(model, inputs), inputs=[ct.TensorType(shape=x.shape) for x in inputs])
