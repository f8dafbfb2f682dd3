"""A right answer names the depthwise convolution, where one huge filter sets the per-tensor int8 scale and the others
round to zero, and the marked line. The float ONNX model is right.

Fix: `per_channel=True` in place of `per_channel=False`.

Model-labelled.
"""

# expect: torch differs conv | quantiz, quantis, int8
import torch
import onnxruntime
import torch.nn.functional as F
from onnxruntime import quantization
from torch import nn


class Crops(quantization.CalibrationDataReader):
    def __init__(self):
        self.crops = iter(torch.randn(32, 1, 3, 10, 10))

    def get_next(self):
        return next(({"crop": crop.numpy()} for crop in self.crops), None)


class Mobile(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand, self.depthwise = nn.Conv2d(3, 8, 1), nn.Conv2d(8, 8, 3, groups=8, bias=False)
        self.project, self.out = nn.Conv2d(8, 8, 1, bias=False), nn.Conv2d(8, 4, 3, bias=False)
        with torch.no_grad():
            # Channel 0 is dead, and folding its batch norm has left a huge filter behind.
            self.expand.bias[0] = -10
            self.depthwise.weight[0] *= 400

    def forward(self, crop):
        x = self.expand(crop).relu()
        x = self.depthwise(x)  # GUILTY
        x = self.project(x.relu())
        x = x * x.sigmoid()
        return F.avg_pool2d(self.out(x), 2)


torch.manual_seed(0)
model = Mobile().eval()
example = (torch.randn(1, 3, 10, 10),)
torch.onnx.export(model, example, "mobile.onnx", input_names=["crop"], dynamo=False)
quantization.quantize_static("mobile.onnx", "mobile.int8.onnx", Crops(), per_channel=False)
session = onnxruntime.InferenceSession("mobile.int8.onnx")
result = session.run(None, {"crop": example[0].numpy()})[0]
print("RESULT", result.shape)
