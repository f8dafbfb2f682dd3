"""A right answer says that the float16 converter clips the constant 32768 of the marked line to 10000, so the samples
come out over three times too loud. Fix: pass `max_finite_val=65504`, or divide by 256 and then by 128.
"""

# expect: torch differs float16, fp16, half | div, constant, clip, truncat
import onnx
import onnxruntime
import torch
from onnxconverter_common import float16
from torch import nn


class Listener(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv1d(1, 8, 9, 4), nn.ReLU(), nn.Conv1d(8, 8, 3), nn.ReLU())
        self.head = nn.Conv1d(8, 2, 1, bias=False)

    def forward(self, x):
        x = x / 32768.0  # GUILTY
        return self.head(self.body(x))


torch.manual_seed(0)
model = Listener().eval()
x = torch.randint(-30000, 30000, (1, 1, 64)).float()
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
onnx.save(float16.convert_float_to_float16(onnx.load("model.onnx"), keep_io_types=True), "half.onnx")
session = onnxruntime.InferenceSession("half.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
