"""A right answer says that onnxruntime has no Tan kernel for float64 and gives the marked line. Fix: divide the sine
by the cosine, or take the tangent in float32.
"""

# expect: torch fails tan | double, float64, not_implemented, implementation
import torch
from torch import nn

# isort: split
import onnxruntime


class Ranger(nn.Module):
    def __init__(self):
        super().__init__()
        self.angle = nn.Sequential(nn.Linear(5, 8), nn.ReLU(), nn.Linear(8, 3), nn.Tanh())
        self.head = nn.Linear(3, 2)

    def forward(self, x):
        bearing = self.angle(x).double()
        offset = torch.tan(bearing)  # GUILTY
        return self.head(offset.float())


torch.manual_seed(0)
model = Ranger().eval()
x = torch.randn(4, 5)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
