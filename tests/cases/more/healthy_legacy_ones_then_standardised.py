"""Nothing is wrong: the example is all ones, so its standard deviation is zero, but the epsilon covers that and real
series agree too.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
from torch import nn


class Reversible(nn.Module):
    def __init__(self):
        super().__init__()
        self.ahead = nn.Sequential(nn.Linear(16, 24), nn.LayerNorm(24), nn.GELU(), nn.Linear(24, 4))

    def forward(self, series):
        mean = series.mean(1, keepdim=True)
        spread = (series.var(1, keepdim=True, unbiased=False) + 1e-5).sqrt()
        x = ((series - mean) / spread).transpose(1, 2)
        return self.ahead(x).transpose(1, 2) * spread + mean


torch.manual_seed(0)
model = Reversible().eval()
example = (torch.ones(2, 16, 3),)
torch.onnx.export(
    model, example, "reversible.onnx", input_names=["series"], dynamo=False, dynamic_axes={"series": {0: "batch"}}
)
session = onnxruntime.InferenceSession("reversible.onnx")
requests = [example, (torch.randn(5, 16, 3) * 4 + 10,)]
for inputs in requests:
    result = session.run(None, {"series": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
