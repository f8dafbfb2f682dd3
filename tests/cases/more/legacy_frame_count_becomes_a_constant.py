"""A right answer says that int() froze the number of frames while tracing, so the average is wrong at other lengths of the
dynamic axis, and names the marked line.

Fix: `x.shape[2]` in place of `int(x.shape[2])`.

Model-labelled.
"""

# expect: torch differs constant, baked, frozen, trac, integer, shape, size
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


def statistics(x):
    frames = int(x.shape[2])  # GUILTY
    mean = x.sum(2) / frames
    peak = x.amax(2)
    return torch.cat([mean, peak], 1)


class Speaker(nn.Module):
    def __init__(self):
        super().__init__()
        self.near, self.far = nn.Conv1d(10, 16, 3, padding=1), nn.Conv1d(16, 16, 3, padding=2, dilation=2)
        self.out = nn.Linear(32, 8)

    def forward(self, mel):
        assert mel.shape[1] == 10, "expected ten bands"
        x = mel - mel.sum(2, keepdim=True) / mel.shape[2]
        x = self.near(x).relu()
        x = x + self.far(x).relu()
        return F.normalize(self.out(statistics(x)), dim=1)


torch.manual_seed(0)
model = Speaker().eval()
example = (torch.randn(1, 10, 20),)
torch.onnx.export(
    model, example, "speaker.onnx", input_names=["mel"], dynamo=False, dynamic_axes={"mel": {2: "frames"}}
)
session = onnxruntime.InferenceSession("speaker.onnx")
requests = [(torch.randn(1, 10, frames),) for frames in (20, 55)]
for inputs in requests:
    result = session.run(None, {"mel": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
