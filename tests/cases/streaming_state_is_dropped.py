"""A right answer says that the buffer's update is not kept between runs of the ONNX model, at the marked line.

The first chunk is right, and every later one wrong. Follows pytorch 60828 and 70280, onnxruntime 10108.
Fix: take the history as an input and return it as an output. (Deleting the marked line also makes the two agree.)
"""

# expect: torch differs buffer, state, mutat, history
import torch
import onnxruntime
from torch import nn


class CausalConv(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 3)
        self.register_buffer("history", torch.zeros(1, 4, 2))

    def forward(self, chunk):
        joined = torch.cat([self.history, chunk], -1)
        self.history.copy_(joined[..., -2:])  # GUILTY
        return self.conv(joined)


class Denoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("gain", torch.full((1, 4, 1), 0.5))
        self.lift, self.context, self.out = nn.Conv1d(1, 4, 1), CausalConv(), nn.Conv1d(4, 1, 1)

    def forward(self, chunk):
        return self.out(self.context(self.lift(chunk) * self.gain).tanh())


torch.manual_seed(0)
model = Denoiser().eval().requires_grad_(False)
torch.onnx.export(model, (torch.randn(1, 1, 8),), "denoiser.onnx", input_names=["chunk"])
session = onnxruntime.InferenceSession("denoiser.onnx")
for chunk in torch.randn(3, 1, 1, 8):
    got = session.run(None, {"chunk": chunk.numpy()})[0]
    print("RESULT", abs(got - model(chunk).numpy()).max())
