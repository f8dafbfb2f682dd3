"""A right answer says that the exponential on the marked line spans too many orders of magnitude for one int8 scale,
so most precisions round to zero. Fix: leave the weighting out with nodes_to_exclude.
"""

# expect: torch differs quantiz, quantis, int8 | exp, mul
import torch
from torch import nn

# isort: split
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static


class SensorFusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 16), nn.ReLU())
        self.estimate = nn.Linear(16, 4)
        self.confidence = nn.Linear(16, 4)
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        features = self.body(x)
        estimate, confidence = self.estimate(features), self.confidence(features)
        weighted = torch.exp(confidence * 12) * estimate  # GUILTY
        return self.head(weighted.tanh())


torch.manual_seed(0)
model = SensorFusion().eval()
x = torch.randn(32, 6)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])


class Samples(CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": torch.randn_like(x).numpy()} for _ in range(16)])

    def get_next(self):
        return next(self.batches, None)


quantize_static("model.onnx", "model.int8.onnx", Samples())
session = onnxruntime.InferenceSession("model.int8.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
