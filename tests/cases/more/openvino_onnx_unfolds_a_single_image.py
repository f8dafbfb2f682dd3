"""A right answer names the unfold of an image without a batch axis, exported as a Pad with too many values, and
gives the marked line. No public report. Fix: `patches = F.unfold(image[None], 4, stride=4)[0]`
"""

# expect: converters fails unfold, im2col, pad | pads_begin, mismatches with rank
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class PatchScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.score = nn.Linear(48, 8), nn.Linear(8, 1)

    def forward(self, image):
        image = F.pad((image - 0.45) / 0.25, (1, 1, 1, 1))
        patches = F.unfold(image, 4, stride=4)  # GUILTY
        tokens = F.gelu(self.embed(patches.t()))
        weights = self.score(tokens).softmax(0)
        return (weights * tokens).sum(0)


model, image = PatchScorer().eval(), torch.rand(3, 10, 10)
model(image)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(model, (image,), f"{folder}/patches.onnx", dynamo=False)
    core = ov.Core()
    core.compile_model(core.read_model(f"{folder}/patches.onnx"), "CPU")(image.numpy())
