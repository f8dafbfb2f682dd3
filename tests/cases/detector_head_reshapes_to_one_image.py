"""A right answer names the Reshape node that fails in onnxruntime on a batch of 4, and the marked line, which
wrote the batch as 1.

Modelled on microsoft/onnxruntime#10463.
"""

# expect: torch fails reshape
from io import BytesIO

import numpy as np
import torch
from onnxruntime import InferenceSession
from torch import nn

torch.manual_seed(0)


class AnchorHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.predict = nn.Conv2d(4, 3 * 7, 1)

    def forward(self, features):
        raw = self.predict(features)
        boxes = raw.view(1, 3, 7, 6, 6)  # GUILTY
        return boxes.permute(0, 1, 3, 4, 2).sigmoid()


def to_bytes(model):
    buffer = BytesIO()
    torch.onnx.export(
        model,
        (torch.randn(1, 3, 8, 8),),
        buffer,
        dynamo=False,
        input_names=["images"],
        output_names=["boxes"],
        dynamic_axes={"images": {0: "batch"}, "boxes": {0: "batch"}},
    )
    return buffer.getvalue()


session = InferenceSession(to_bytes(nn.Sequential(nn.Conv2d(3, 4, 3), nn.SiLU(), AnchorHead()).eval()))
for count in (1, 1, 4):
    session.run(["boxes"], {"images": np.zeros((count, 3, 8, 8), np.float32)})
