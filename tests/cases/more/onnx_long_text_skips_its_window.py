"""A right answer says that the test on the length was settled at export, so texts of more than 12 tokens lose their local
window, and names the marked line. The length is declared dynamic and the ONNX model accepts any.

Fix: `if self.window:` in place of `if length > self.window:`.

Model-labelled.
"""

# expect: torch differs branch, guard, condition, shape, size, length, dynamic, baked, specializ, specialis
import torch
import onnxruntime
from torch import nn


class LocalAttention(nn.Module):
    def __init__(self, window):
        super().__init__()
        self.window, self.qkv = window, nn.Linear(16, 48)

    def forward(self, x):
        length = x.shape[1]
        q, k, v = self.qkv(x).chunk(3, -1)
        scores = q @ k.transpose(1, 2) / 4
        if length > self.window:  # GUILTY
            steps = torch.arange(length)
            scores = scores.masked_fill((steps[:, None] - steps).abs() >= self.window, -1e9)
        return scores.softmax(-1) @ v


class Labeller(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.attend = nn.Embedding(50, 16), LocalAttention(12)
        self.norm, self.out = nn.LayerNorm(16), nn.Linear(16, 5)

    def forward(self, ids):
        x = self.words(ids)
        return self.out(self.norm(x + 2 * self.attend(x)))


torch.manual_seed(0)
model = Labeller().eval()
example = (torch.randint(0, 50, (2, 8)),)
torch.onnx.export(
    model, example, "labeller.onnx", input_names=["ids"], dynamo=True, dynamic_shapes=({1: torch.export.Dim.DYNAMIC},)
)
session = onnxruntime.InferenceSession("labeller.onnx")
requests = [(torch.randint(0, 50, (2, length)),) for length in (8, 11, 40)]
for inputs in requests:
    result = session.run(None, {"ids": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
