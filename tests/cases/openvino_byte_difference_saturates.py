"""A right answer names the subtraction of two uint8 frames, which wraps in torch and saturates in OpenVINO, a mismatch, and the marked line. After openvino 33517. Fix: `change = (frame.int() - previous.int()) & 255`"""

# expect: converters differs sub | mismatch
import openvino as ov
import torch
from torch import nn


def residual(frame, previous):
    change = frame - previous  # GUILTY
    return change.float() / 255


class Motion(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(6, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 8, 3), nn.ReLU())
        self.head = nn.Linear(8, 4)

    def forward(self, frame, previous):
        still = frame.float() / 255 - 0.5
        x = self.body(torch.cat([still, residual(frame, previous)], 1))
        scores = self.head(x.mean((2, 3)))
        return scores - scores.mean(1, keepdim=True)


torch.manual_seed(0)
model = Motion().eval()
inputs = tuple(torch.randint(0, 256, (1, 3, 16, 16), dtype=torch.uint8) for _ in range(2))
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled([x.numpy() for x in inputs])[0]
print(result.shape)
