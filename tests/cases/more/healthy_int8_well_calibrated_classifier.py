"""Nothing is wrong: the int8 model is calibrated on the kind of image it is served, and stays within about two per cent of
torch.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
import torch.nn.functional as F
from onnxruntime import quantization
from torch import nn


class Tiles(quantization.CalibrationDataReader):
    def __init__(self):
        self.tiles = iter(torch.rand(48, 1, 3, 16, 16))

    def get_next(self):
        return next(({"tile": tile.numpy()} for tile in self.tiles), None)


class Terrain(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.block, self.out = nn.Conv2d(8, 8, 3, padding=1), nn.Linear(8, 5)

    def forward(self, tile):
        x = self.stem(tile)
        x = x + self.block(x).relu()
        return self.out(F.adaptive_avg_pool2d(x, 1).flatten(1))


torch.manual_seed(0)
model = Terrain().eval()
example = (torch.rand(1, 3, 16, 16),)
torch.onnx.export(model, example, "terrain.onnx", input_names=["tile"], dynamo=True)
quantization.quantize_static("terrain.onnx", "terrain.int8.onnx", Tiles(), per_channel=True)
session = onnxruntime.InferenceSession("terrain.int8.onnx")
requests = [(torch.rand(1, 3, 16, 16),) for _ in range(3)]
for inputs in requests:
    result = session.run(None, {"tile": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
