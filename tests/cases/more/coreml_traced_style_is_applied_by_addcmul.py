"""A right answer names addcmul, which coremltools does not convert from a trace, and the marked line. Fix: `shift +
features * (1 + gain)`.
"""

# expect: converters fails addcmul
import torch
from torch import nn

# isort: split
import coremltools as ct


class Stylist(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.style = nn.Conv2d(8, 16, 1)
        self.paint = nn.Conv2d(8, 3, 1)

    def forward(self, x):
        features = self.stem(x).relu()
        gain, shift = self.style(features.mean((2, 3), keepdim=True)).chunk(2, 1)
        styled = torch.addcmul(shift, features, 1 + gain)  # GUILTY
        return self.paint(styled).tanh()


torch.manual_seed(0)
model = Stylist().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
converted = ct.convert(torch.jit.trace(model, x), inputs=[ct.TensorType(shape=x.shape)], convert_to="neuralnetwork")
converted.save("model.mlmodel")
