"""A right answer names the Concat whose one int8 scale must cover pixels and probabilities, so every score becomes 0.

Follows onnxruntime 14233. Fix: `return boxes, scores` (two outputs), or leave the head out with nodes_to_exclude.
"""

# expect: torch differs concat, cat | quantiz, quantis, int8
import torch
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from torch import nn


class Neck(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.wide = nn.Conv2d(3, 8, 3, 2, 1), nn.Conv2d(3, 8, 5, 2, 2)

    def forward(self, image):
        return torch.cat([self.fine(image).relu(), self.wide(image).relu()], 1)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.box, self.label = nn.Conv2d(16, 4, 1), nn.Conv2d(16, 3, 1)

    def forward(self, features):
        boxes = self.box(features).sigmoid().flatten(2) * 1280
        scores = self.label(features).sigmoid().flatten(2)
        return torch.cat([boxes, scores], 1)  # GUILTY


class Frames(CalibrationDataReader):
    def __init__(self):
        self.left = iter([{"image": torch.rand(1, 3, 16, 16).numpy()} for _ in range(16)])

    def get_next(self):
        return next(self.left, None)


torch.manual_seed(0)
model = nn.Sequential(Neck(), Head()).eval()
image = torch.rand(1, 3, 16, 16)
torch.onnx.export(model, (image,), "detector.onnx", input_names=["image"])
quantize_static("detector.onnx", "detector.int8.onnx", Frames())
for path in ("detector.onnx", "detector.int8.onnx"):
    found = onnxruntime.InferenceSession(path).run(None, {"image": image.numpy()})[-1]
    print("RESULT", path, "best score", found[:, -3:].max())
