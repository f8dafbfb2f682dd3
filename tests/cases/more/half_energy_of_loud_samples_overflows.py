"""A right answer names the square of 16-bit sample values, which passes 65504 in float16, and the marked line. The float32
ONNX model is right.

Fix: `(bands / 256).square()` in place of `bands * bands`, and `(loudness.sqrt() * 256)` in place of `loudness.sqrt()`.

Model-labelled.
"""

# expect: torch differs mul, pow, square | overflow, float16, fp16, half, infinit
import torch
import onnx
import onnxruntime
from onnxconverter_common import float16
from torch import nn


class Leveller(nn.Module):
    def forward(self, bands):
        energy = bands * bands  # GUILTY
        blocks = energy[:, :, 4:].reshape(2, 8, 3, 4)
        loudness = blocks.mean(-1).amax(-1, keepdim=True)
        return bands / loudness.sqrt()


class WakeWord(nn.Module):
    def __init__(self):
        super().__init__()
        self.filters, self.level = nn.Conv1d(1, 8, 16, 8), Leveller()
        self.context, self.out = nn.Conv1d(8, 8, 3), nn.Linear(16, 3)

    def forward(self, pcm):
        x = self.level(self.filters(pcm))
        x = self.context(x).relu()
        power = (x * x).mean(-1)
        return self.out(torch.cat([power, x.amax(-1)], 1))


torch.manual_seed(0)
model = WakeWord().eval()
example = (torch.randn(2, 1, 136) * 900,)
torch.onnx.export(model, example, "wake_word.onnx", input_names=["pcm"], dynamo=False)
onnx.save(float16.convert_float_to_float16(onnx.load("wake_word.onnx"), keep_io_types=True), "wake_word.half.onnx")
session = onnxruntime.InferenceSession("wake_word.half.onnx")
result = session.run(None, {"pcm": example[0].numpy()})[0]
print("RESULT", result.shape)
