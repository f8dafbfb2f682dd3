"""A right answer says that the in-place sigmoid on one chunk never reaches the tensor it was cut from in the exported
graph, at the marked line. From a sweep.

Fix: `packed = torch.cat([value, gate.sigmoid()], 1)` in place of `gate.sigmoid_()`.

Model-labelled.
"""

# expect: torch differs in-place, inplace, view, alias, mutat, chunk, sigmoid
import torch
import onnxruntime
from torch import nn


class GatedUnit(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand, self.merge = nn.Conv1d(8, 16, 3, padding=1), nn.Conv1d(16, 8, 1)

    def forward(self, x):
        packed = self.expand(x)
        value, gate = packed.chunk(2, 1)
        gate.sigmoid_()  # GUILTY
        return self.merge(packed) + 0.1 * value


class Gesture(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.unit, self.out = nn.Conv1d(3, 8, 5), GatedUnit(), nn.Linear(8, 4)

    def forward(self, motion):
        x = self.stem(motion)
        x.relu_()
        x = x + self.unit(x)
        x.tanh_()
        return self.out(x.mean(-1))


torch.manual_seed(0)
model = Gesture().eval()
model.requires_grad_(False)
example = (torch.randn(2, 3, 20),)
torch.onnx.export(model, example, "gesture.onnx", input_names=["motion"], dynamo=False)
session = onnxruntime.InferenceSession("gesture.onnx")
result = session.run(None, {"motion": example[0].numpy()})[0]
print("RESULT", result.shape)
