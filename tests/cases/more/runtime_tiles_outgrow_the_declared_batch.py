"""A right answer says that the batch axis was fixed at 2 by the export and that the session is fed 5 tiles. No line
of the model is at fault. Fix: export with dynamic_shapes for axis 0.
"""

# expect: torch fails invalid dimensions, dimension, shape | dynamic, static, fixed, expected
import torch
from torch import nn

# isort: split
import onnxruntime


class TileClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.features(x).mean((2, 3)))


torch.manual_seed(0)
model = TileClassifier().eval()
x = torch.randn(2, 3, 12, 12)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
tiles = torch.randn(5, 3, 12, 12)
result = session.run(None, {"x": tiles.numpy()})[0]
print(result.shape)
