"""A right answer names the Conv node, that quantisation needs its weight to be an initializer but it is computed,
and the marked line.

Modelled on microsoft/onnxruntime#13358.
"""

# expect: torch fails conv | initializer, initialiser
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import nn
from torch.nn.functional import conv2d

torch.manual_seed(0)


class StyledConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4, 3, 3))
        self.bias = nn.Parameter(torch.randn(4))
        self.gain = nn.Linear(6, 4)

    def forward(self, x, style):
        kernel = self.weight * self.gain(style).view(1, 4, 1, 1)
        return conv2d(x, kernel, self.bias, padding=1)  # GUILTY


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 1)
        self.styled = StyledConv()

    def forward(self, image, style):
        return self.styled(self.stem(image).relu(), style).tanh()


def main():
    torch.onnx.export(Generator().eval(), (torch.randn(1, 3, 8, 8), torch.randn(1, 1, 6)), "generator.onnx")
    quantize_dynamic("generator.onnx", "generator_int8.onnx", weight_type=QuantType.QUInt8)


if __name__ == "__main__":
    main()
