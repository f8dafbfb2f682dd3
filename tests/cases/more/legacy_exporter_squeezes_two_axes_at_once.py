"""A right answer names the squeeze of a tuple of dimensions, which the symbolic function reads as one number, and
gives the marked line. No public report. Fix: `pooled = F.adaptive_avg_pool2d(x, 1).flatten(1)`
"""

# expect: torch fails squeeze | only one element tensors
import tempfile

import torch
import torch.nn.functional as F
from torch import nn


class Excite(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.reduce, self.expand = nn.Conv2d(3, 8, 3), nn.Linear(8, 2), nn.Linear(2, 8)
        self.mask = nn.Conv2d(8, 1, 1)

    def forward(self, image):
        x = F.silu(self.conv(image))
        pooled = F.adaptive_avg_pool2d(x, 1).squeeze((2, 3))  # GUILTY
        x = x * self.expand(self.reduce(pooled).relu()).sigmoid()[:, :, None, None]
        return self.mask(x).squeeze(1).sigmoid()


def main(folder):
    model, image = Excite().eval(), torch.randn(2, 3, 12, 12)
    model(image)
    axes = {"image": {0: "batch"}}
    torch.onnx.export(model, (image,), f"{folder}/se.onnx", input_names=["image"], dynamic_axes=axes, dynamo=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
