"""A right answer names the addition of the -10000 mask, whose int8 scale leaves no levels for the real scores, and the
marked line. The float ONNX model is right.

Fix: pass `nodes_to_exclude=["/Mul", "/Add_1", "/Softmax"]` to quantize_static.

Model-labelled.
"""

# expect: torch differs add, mask | quantiz, quantis, int8
import torch
import onnxruntime
from onnxruntime import quantization
from torch import nn


def sample():
    return torch.randn(2, 6, 8), torch.tensor([[0.0] * 6, [0.0] * 4 + [1.0] * 2])


class Clicks(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = (sample() for _ in range(32))

    def get_next(self):
        return next(({"items": x.numpy(), "padding": p.numpy()} for x, p in self.samples), None)


class Session(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.key, self.value = nn.Linear(8, 8), nn.Linear(8, 8), nn.Linear(8, 8)
        self.place = nn.Parameter(torch.randn(6, 8) * 0.1)
        self.out = nn.Linear(8, 4, bias=False)

    def forward(self, items, padding):
        x = items + self.place
        scores = self.query(x) @ self.key(x).transpose(1, 2)
        scores = scores + padding[:, None] * -10000.0  # GUILTY
        weights = scores.softmax(-1)
        mixed = weights @ self.value(x)
        return self.out(mixed)


torch.manual_seed(0)
model = Session().eval()
example = sample()
torch.onnx.export(model, example, "session.onnx", input_names=["items", "padding"], dynamo=False)
quantization.quantize_static("session.onnx", "session.int8.onnx", Clicks(), per_channel=True)
session = onnxruntime.InferenceSession("session.int8.onnx")
result = session.run(None, {"items": example[0].numpy(), "padding": example[1].numpy()})[0]
print("RESULT", result.shape)
