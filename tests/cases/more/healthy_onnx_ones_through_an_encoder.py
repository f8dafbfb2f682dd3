"""Nothing is wrong: the example is all ones, so the layer norm first sees rows without variance, and the model agrees on
it and on real inputs.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.after = nn.LayerNorm(16), nn.LayerNorm(16)
        self.attend = nn.MultiheadAttention(16, 2, batch_first=True)
        self.feed = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        nn.init.normal_(self.before.bias)

    def forward(self, tokens):
        x = self.before(tokens)
        x = tokens + self.attend(x, x, x, need_weights=False)[0]
        return x + self.feed(self.after(x))


torch.manual_seed(0)
model = Encoder().eval()
example = (torch.ones(2, 5, 16),)
torch.onnx.export(model, example, "encoder.onnx", input_names=["tokens"], dynamo=True)
session = onnxruntime.InferenceSession("encoder.onnx")
requests = [example, (torch.randn(2, 5, 16),)]
for inputs in requests:
    result = session.run(None, {"tokens": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
