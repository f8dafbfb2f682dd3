"""A right answer names atan2, which gives minus pi instead of pi when a step points exactly west, and the marked line. The
random example agrees; the served route follows a grid. From a sweep.

Fix: `torch.atan2(north + 1e-6, east)` in place of `torch.atan2(north, east)`.

Model-labelled.
"""

# expect: torch differs atan
import math
import torch
import onnxruntime
from torch import nn


def motion(route):
    east, north = (route[:, 1:] - route[:, :-1]).unbind(-1)
    speed = (east * east + north * north).sqrt()
    heading = torch.atan2(north, east)  # GUILTY
    return torch.stack([speed.atan(), heading / math.pi], 1)


class Destination(nn.Module):
    def __init__(self):
        super().__init__()
        self.read = nn.Sequential(nn.Conv1d(2, 8, 3), nn.ReLU(), nn.Conv1d(8, 8, 3), nn.Tanh())
        self.out = nn.Linear(16, 2)

    def forward(self, route):
        return self.out(self.read(motion(route)).flatten(1))


torch.manual_seed(0)
model = Destination().eval()
example = (torch.randn(1, 7, 2),)
torch.onnx.export(model, example, "destination.onnx", input_names=["route"], dynamo=True)
session = onnxruntime.InferenceSession("destination.onnx")
requests = [example, (torch.tensor([[[4.0, 0], [4, 1], [3, 1], [2, 1], [2, 3], [0, 3], [1, 4]]]),)]
for inputs in requests:
    result = session.run(None, {"route": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
