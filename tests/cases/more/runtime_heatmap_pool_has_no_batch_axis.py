"""A right answer names the 2-D max pool of a three-dimensional heat map, exported without the batch axis that
MaxPool needs, and gives the marked line. No public report. Fix: `peaks = F.max_pool2d(heat[None], 3, stride=1,
padding=1)[0]`
"""

# expect: torch fails max_pool2d, maxpool, max_pool | incorrect size
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime as ort


def suppress(heat):
    peaks = F.max_pool2d(heat, 3, stride=1, padding=1)  # GUILTY
    return heat * (peaks == heat).float()


class Keypoints(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.heat = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 4, 1)

    def forward(self, image):
        x = F.max_pool2d(self.stem(image).relu(), 2)
        heat = suppress(self.heat(x).sigmoid()[0])
        scores, where = heat.flatten(1).topk(3)
        return scores, where % 8, where // 8


model, image = Keypoints().eval(), torch.randn(1, 3, 16, 16)
model(image)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(model, (image,), f"{folder}/pose.onnx", input_names=["image"], opset_version=16, dynamo=False)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    ort.InferenceSession(f"{folder}/pose.onnx", options).run(None, {"image": image.numpy()})
