"""The TorchScript exporter lacks diff, hypot and cummax. A right answer names all three with their lines. Fix:
subtract two slices, take the root of the summed squares, and take amax under a triangular mask.
"""

# expect: torch fails diff | hypot | cummax
import torch
import onnxruntime
from torch import nn


class Track(nn.Module):
    def __init__(self):
        super().__init__()
        self.smooth = nn.Conv1d(2, 2, 3, padding=1)
        self.score = nn.Sequential(nn.Linear(22, 16), nn.ReLU(), nn.Linear(16, 3))

    def forward(self, x):
        steps = torch.diff(self.smooth(x), dim=2)  # GUILTY
        speed = torch.hypot(steps[:, 0], steps[:, 1])  # GUILTY
        record = torch.cummax(speed, 1).values  # GUILTY
        return self.score(torch.cat([speed, record], 1))


torch.manual_seed(0)
model = Track().eval()
x = torch.randn(2, 2, 12)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
