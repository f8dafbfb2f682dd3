"""A right answer says that the converter's passes fail to legalize the convolution of a conv_transpose2d with this
padding and output_padding, and gives the marked line.
"""

# expect: converters fails convolution, conv_transpose, convtranspose | legalize, illegal
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class Upsample(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4, 3, 3))

    def forward(self, x):
        x = nn.functional.conv_transpose2d(x, self.weight, stride=2, padding=1, output_padding=1)  # GUILTY
        return x.relu()


model = nn.Sequential(nn.Conv2d(3, 4, 3, stride=2, padding=1), Upsample(), nn.Conv2d(4, 3, 1)).eval()
image = torch.randn(1, 3, 16, 16)
model(image)
litert_torch.convert(model, (image,)).export("autoencoder.tflite")
