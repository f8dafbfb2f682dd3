"""A right answer names bucketize, which litert_torch cannot lower, and the marked line. Fix: `(pitch[..., None] >
self.edges).sum(-1)`.
"""

# expect: converters fails bucketize
import litert_torch
import torch
from torch import nn


class Prosody(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode, self.pitch, self.out = nn.Linear(8, 12), nn.Linear(12, 1), nn.Linear(12, 5)
        self.table = nn.Embedding(8, 12)
        self.register_buffer("edges", torch.linspace(-0.6, 0.6, 7))

    def forward(self, x):
        x = self.encode(x).tanh()
        pitch = self.pitch(x).squeeze(-1)
        bins = torch.bucketize(pitch, self.edges)  # GUILTY
        return self.out(x + self.table(bins))


torch.manual_seed(0)
model = Prosody().eval()
x = torch.randn(1, 10, 8)
model(x)
edge = litert_torch.convert(model, (x,))
edge.export("model.tflite")
result = edge(x.numpy())
print(result.shape)
