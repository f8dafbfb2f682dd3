"""A right answer names the power spectrum, whose quiet bins round to zero in int8 just before their logarithm is taken,
and the marked line. The float ONNX model is right.

Fix: pass `nodes_to_exclude=["/Mul", "/Mul_1", "/Add_1"]` to quantize_static.

Model-labelled.
"""

# expect: torch differs mul, pow, square, add, log | quantiz, quantis, int8
import torch
import onnxruntime
import torch.nn.functional as F
from onnxruntime import quantization
from torch import nn


class Clips(quantization.CalibrationDataReader):
    def __init__(self):
        self.clips = iter(torch.randn(32, 1, 1, 256))

    def get_next(self):
        return next(({"wave": clip.numpy()} for clip in self.clips), None)


class Birdsong(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters = nn.Conv1d(1, 8, 16, 8)
        self.context, self.out = nn.Conv1d(8, 8, 3), nn.Conv1d(8, 3, 1)
        self.register_buffer("loudness", torch.logspace(0, -2, 8)[:, None])

    def forward(self, wave):
        bands = self.filters(wave).abs() + 0.2
        levels = torch.log((bands * self.loudness) * bands + 1e-6)  # GUILTY
        x = self.context(levels * 0.2 + 0.8).relu()
        return F.avg_pool1d(self.out(x), 4)


torch.manual_seed(0)
model = Birdsong().eval()
example = (torch.randn(1, 1, 256),)
torch.onnx.export(model, example, "birdsong.onnx", input_names=["wave"], dynamo=False)
quantization.quantize_static("birdsong.onnx", "birdsong.int8.onnx", Clips(), per_channel=True)
session = onnxruntime.InferenceSession("birdsong.int8.onnx")
result = session.run(None, {"wave": example[0].numpy()})[0]
print("RESULT", result.shape)
