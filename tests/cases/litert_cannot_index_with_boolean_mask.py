"""A right answer says that index cannot be lowered with a boolean mask, whose values are not concrete during
conversion, and gives the marked line.
"""

# expect: converters fails index | boolean, bool, concrete
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class KeepConfident(nn.Module):
    def forward(self, predictions):
        boxes, scores = predictions[:, :4], predictions[:, 4].sigmoid()
        keep = scores > 0.5
        kept = boxes[keep]  # GUILTY
        return kept * 320


model = nn.Sequential(nn.Linear(16, 5), KeepConfident()).eval()
anchors = torch.randn(20, 16)
model(anchors)
litert_torch.convert(model, (anchors,)).export("detector.tflite")
