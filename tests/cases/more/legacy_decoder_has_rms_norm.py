"""A right answer names rms_norm, which the TorchScript exporter lacks, and the marked line. Fix: dynamo=True, or
spell the norm out with rsqrt.
"""

# expect: torch fails rms_norm, rmsnorm
import torch
from torch import nn

# isort: split
import onnxruntime


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 16)
        self.norm = nn.RMSNorm(16, eps=1e-6)
        self.feed = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 16))
        self.head = nn.Linear(16, 20)

    def forward(self, x):
        hidden = self.embed(x)
        normed = self.norm(hidden)  # GUILTY
        return self.head(hidden + self.feed(normed))


torch.manual_seed(0)
model = Decoder().eval()
x = torch.randint(20, (1, 6))
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False, opset_version=17)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
