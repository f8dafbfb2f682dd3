"""A right answer names the custom op `smooth`, whose real output keeps the transposed strides of its input while its fake is contiguous, so that the generated code's stride assertion fails, and gives the marked line. No public report. Fix: `tracks = smooth(hidden.transpose(1, 2).contiguous())`"""

# expect: torch fails smooth | stride
import torch
import torch.nn.functional as F
from torch import nn


@torch.library.custom_op("sensors::smooth", mutates_args=())
def smooth(x: torch.Tensor) -> torch.Tensor:
    out = x.clone()
    out[..., 1:] += x[..., :-1]
    return out / 2


@smooth.register_fake
def _(x):
    return x.new_empty(x.shape)


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(4, 8), nn.Conv1d(8, 2, 1)

    def forward(self, readings):
        readings = smooth(readings)
        hidden = self.embed(readings).relu()
        hidden = F.layer_norm(hidden, (8,))
        tracks = smooth(hidden.transpose(1, 2))  # GUILTY
        tracks = tracks - tracks.mean(2, keepdim=True)
        return self.head(tracks.tanh()).softmax(1)


torch.manual_seed(0)
model = Tracker().eval()
inputs = (torch.randn(2, 10, 4),)
model(*inputs)
with torch.no_grad():
    torch.compile(model)(*inputs)
