"""A right answer says that the calibration frames lie in 0 to 1 while the model is served pixels of 0 to 255, so the
int8 input saturates. The model is healthy; the marked set-up line is wrong. Fix: calibrate on raw pixels.
"""

# expect: torch differs quantiz, quantis, int8 | calibrat, range, saturat, clip
# miss: The line that prepares the calibration data is not known.
import torch
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, quantize_static
from torch import nn


class Frames(CalibrationDataReader):
    def __init__(self):
        pixels = torch.randint(0, 256, (64, 1, 3, 12, 12)).float()
        self.frames = iter(pixels / 255)  # GUILTY

    def get_next(self):
        frame = next(self.frames, None)
        return None if frame is None else {"x": frame.numpy()}


class Camera(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU())
        self.heat = nn.Conv2d(8, 2, 1, bias=False)

    def forward(self, x):
        return self.heat(self.body(x / 127.5 - 1))


torch.manual_seed(0)
model = Camera().eval()
x = torch.rand(1, 3, 12, 12) * 255
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
quantize_static("model.onnx", "int8.onnx", Frames())
session = onnxruntime.InferenceSession("int8.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
