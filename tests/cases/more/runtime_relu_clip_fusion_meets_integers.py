"""A right answer names the relu and clamp of an int32 tensor, whose Clip bound has a type that onnxruntime's Relu-Clip fusion rejects when the session is created, and gives the marked line. No public report. Fix: `bins = steps.clamp(0, 15)`"""

# expect: torch fails clip, clamp, relu | relu_clip_fusion, unexpected data type, fusereluclip
import torch
from torch import nn

# isort: split
import onnxruntime


class PitchAdaptor(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.pitch = nn.Linear(6, 8), nn.Linear(8, 1)
        self.table, self.out = nn.Embedding(16, 8), nn.Linear(8, 4)

    def forward(self, frames):
        hidden = self.embed(frames).relu().clamp(0, 6)
        steps = (self.pitch(hidden).squeeze(-1) * 8).int()
        bins = steps.relu().clamp(0, 15)  # GUILTY
        hidden = hidden + self.table(bins)
        return self.out(hidden).clamp(-1, 1)


torch.manual_seed(0)
model = PitchAdaptor().eval()
inputs = (torch.randn(2, 9, 6),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=False)
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
session.run(None, {i.name: x.numpy() for i, x in zip(session.get_inputs(), inputs)})
