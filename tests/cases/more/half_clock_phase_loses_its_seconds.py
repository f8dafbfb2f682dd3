"""A right answer says that float16 cannot hold the clock in seconds finely enough for the fast phases on the marked
line. Fix: keep the input and the phase features in float32.
"""

# expect: torch differs float16, half, fp16
import torch
from torch import nn

# isort: split
import onnx
import onnxruntime
from onnxruntime.transformers.float16 import convert_float_to_float16


class ClockFeatures(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("speed", torch.tensor([1.0, 0.3, 0.1, 0.03]))
        self.head = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))

    def forward(self, x):
        phase = x * self.speed  # GUILTY
        return self.head(torch.cat([phase.sin(), phase.cos()], -1))


torch.manual_seed(0)
model = ClockFeatures().eval()
x = 30000 + torch.rand(16, 1) * 20000
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
onnx.save(convert_float_to_float16(onnx.load("model.onnx")), "model.half.onnx")
session = onnxruntime.InferenceSession("model.half.onnx")
result = session.run(None, {"x": x.half().numpy()})[0]
print(result.shape)
