"""A right answer names the multiplication by one gain per column, which onnxslim folds into the convolution as if it were
one per channel (both number 8), and the marked line. The model is right before slimming.

Fix: `x * self.column_gain.repeat(8, 1)` in place of `x * self.column_gain`.

Model-labelled.
"""

# expect: torch differs mul, conv
import torch
import onnxruntime
import onnxslim
from torch import nn


class Thermal(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.mix = nn.Conv2d(1, 6, 3, 2, 1), nn.Conv2d(6, 8, 3, padding=1)
        self.channel_gain = nn.Parameter(torch.rand(6, 1, 1) + 0.5)
        self.column_gain = nn.Parameter(torch.linspace(0.3, 2.0, 8))
        self.head = nn.Sequential(nn.Conv2d(8, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(72, 3))

    def forward(self, frame):
        x = self.stem(frame) * self.channel_gain
        x = self.mix(x.relu())
        x = x * self.column_gain  # GUILTY
        return self.head(x.relu())


torch.manual_seed(0)
model = Thermal().eval()
example = (torch.randn(1, 1, 16, 16),)
torch.onnx.export(model, example, "thermal.onnx", input_names=["frame"], dynamo=False)
onnxslim.slim("thermal.onnx", "thermal.slim.onnx")
session = onnxruntime.InferenceSession("thermal.slim.onnx")
result = session.run(None, {"frame": example[0].numpy()})[0]
print("RESULT", result.shape)
