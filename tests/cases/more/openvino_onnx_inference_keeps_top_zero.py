"""A right answer names the topk whose k, an eighth of the length, is 0 for a short input, which the CPU plugin
refuses, and gives the marked line. No public report. Fix: `peaks = scores.topk(scores.shape[1] // 8 + 1,
dim=1).values`
"""

# expect: converters fails topk | greater or equal to 1, top_k >= 1
import tempfile

import torch
from torch import nn

# isort: split
import openvino as ov


class EventScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.frames = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.LayerNorm(16), nn.Linear(16, 4))

    def forward(self, clip):
        scores = self.frames(clip).sigmoid()
        best = scores.topk(2, dim=2).values.mean((1, 2))
        peaks = scores.topk(scores.shape[1] // 8, dim=1).values  # GUILTY
        return scores.mean(1) + peaks.sum(1), best


model = EventScorer().eval()
clips = [torch.randn(1, length, 10) for length in (32, 16, 6)]
expected = [model(clip) for clip in clips]
with tempfile.TemporaryDirectory() as folder:
    path = f"{folder}/events.onnx"
    torch.onnx.export(model, (clips[0],), path, dynamo=False, input_names=["clip"], dynamic_axes={"clip": {1: "time"}})
    request = ov.compile_model(ov.convert_model(path), "CPU").create_infer_request()
    for clip in clips:
        request.infer({"clip": clip.numpy()})
