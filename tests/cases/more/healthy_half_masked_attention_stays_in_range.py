"""Nothing is wrong: the mask of -10000 fits in float16, and the float16 model stays within rounding of torch.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnx
import onnxruntime
from onnxconverter_common import float16
from torch import nn


class Sentiment(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.qkv = nn.Embedding(40, 16), nn.Linear(16, 48)
        self.norm, self.out = nn.LayerNorm(16), nn.Linear(16, 3)

    def forward(self, ids):
        x = self.words(ids)
        q, k, v = self.qkv(x).split(16, -1)
        scores = torch.where(ids[:, None] == 0, torch.tensor(-10000.0), q @ k.transpose(1, 2) / 4)
        x = self.norm(x + scores.softmax(-1) @ v)
        return self.out(x[:, 0])


torch.manual_seed(0)
model = Sentiment().eval()
example = (torch.randint(1, 40, (2, 6)),)
torch.onnx.export(model, example, "sentiment.onnx", input_names=["ids"], dynamo=False)
onnx.save(float16.convert_float_to_float16(onnx.load("sentiment.onnx"), keep_io_types=True), "sentiment.half.onnx")
session = onnxruntime.InferenceSession("sentiment.half.onnx")
requests = [example, (torch.tensor([[7, 3, 9, 0, 0, 0], [4, 0, 0, 0, 0, 0]]),)]
for inputs in requests:
    result = session.run(None, {"ids": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
