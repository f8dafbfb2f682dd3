"""A right answer names the transposed convolution whose kernel is cut from an input of dynamic shape, which the CPU
plugin cannot compile, and gives the marked line. No public report. Fix: `pasted = F.conv_transpose2d(attention,
stamps.reshape(4, 1, 3, 3), stride=2, groups=4)`
"""

# expect: converters fails conv_transpose2d, convolution, backpropdata | dynamic, cannot fallback
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Stamper(nn.Module):
    def __init__(self):
        super().__init__()
        self.where, self.up = nn.Conv2d(3, 4, 3, padding=1), nn.ConvTranspose2d(4, 3, 2, 2)

    def forward(self, image, texture):
        attention = self.where(image).softmax(1)
        stamps = texture[0, :, None, :3, :3].tanh()
        pasted = F.conv_transpose2d(attention, stamps, stride=2, groups=4)  # GUILTY
        pasted = pasted / (pasted.abs().mean() + 1e-3)
        return self.up(pasted.relu()).sigmoid()


def deploy(model, example):
    converted = ov.convert_model(model, example_input=example)
    return ov.Core().compile_model(converted, "CPU", {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": 1})


model, example = Stamper().eval(), (torch.rand(1, 3, 6, 6), torch.randn(1, 4, 8, 8))
model(*example)
deploy(model, example)([t.numpy() for t in example])
