"""A right answer names the Cast of the marked line: the float16 converter leaves its target at float32 but declares
its result float16, so the model does not load. Fix: `torch.where(gate > 0, x, 0.0)`, or retarget the Cast.
"""

# expect: torch fails cast | float16, fp16, half
import onnx
import onnxruntime
import torch
from onnxconverter_common import float16
from torch import nn


class Gated(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gate, self.out = nn.Linear(8, 16), nn.Linear(16, 16), nn.Linear(16, 3)

    def forward(self, x):
        x = self.embed(x).tanh()
        gate = self.gate(x)
        x = x * (gate > 0).float()  # GUILTY
        return self.out(x)


torch.manual_seed(0)
model = Gated().eval()
x = torch.randn(4, 8)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
onnx.save(float16.convert_float_to_float16(onnx.load("model.onnx"), keep_io_types=True), "half.onnx")
session = onnxruntime.InferenceSession("half.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
