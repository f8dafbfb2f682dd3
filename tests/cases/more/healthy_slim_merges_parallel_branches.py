"""Nothing is wrong: onnxslim folds the norms, gains and slices away, so inner values change or vanish, but the outputs
agree.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
import onnxslim
import torch.nn.functional as F
from torch import nn


def normed(kernel):
    norm = nn.BatchNorm2d(8)
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.3, 3)
    return nn.Sequential(nn.Conv2d(12, 8, kernel, padding=kernel // 2), norm)


class Focus(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide, self.narrow, self.out = normed(3), normed(1), nn.Conv2d(8, 4, 1)
        self.gain = nn.Parameter(torch.rand(8, 1, 1) * 4)

    def forward(self, image):
        x = torch.cat([image[:, :, row::2, column::2] for row in (0, 1) for column in (0, 1)], 1)
        return self.out(F.silu(self.wide(x) * self.gain + self.narrow(x)))


torch.manual_seed(0)
model = Focus().eval()
example = (torch.randn(1, 3, 16, 16),)
torch.onnx.export(model, example, "focus.onnx", input_names=["image"], dynamo=True)
onnxslim.slim("focus.onnx", "focus.slim.onnx")
session = onnxruntime.InferenceSession("focus.slim.onnx")
requests = [example, (torch.rand(1, 3, 16, 16) * 255,)]
for inputs in requests:
    result = session.run(None, {"image": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
