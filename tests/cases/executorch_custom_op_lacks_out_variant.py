"""A right answer says that to_executorch finds no out variant of the custom op audio::soft_clip, and gives the
marked line.
"""

# expect: converters fails soft_clip | variant
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge

torch.manual_seed(0)


@torch.library.custom_op("audio::soft_clip", mutates_args=())
def soft_clip(x: torch.Tensor, limit: float) -> torch.Tensor:
    return limit * torch.tanh(x / limit)


@soft_clip.register_fake
def _(x, limit):
    return torch.empty_like(x)


class Limiter(nn.Module):
    def forward(self, x):
        centred = x - x.mean(-1, keepdim=True)
        clipped = soft_clip(centred, 0.8)  # GUILTY
        return clipped * 0.5


model = nn.Sequential(nn.Conv1d(1, 2, 3), Limiter(), nn.Conv1d(2, 1, 1)).eval()
audio = torch.randn(1, 1, 32)
model(audio)
to_edge(torch.export.export(model, (audio,))).to_executorch()
