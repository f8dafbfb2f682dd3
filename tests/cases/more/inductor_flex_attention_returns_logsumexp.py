"""A right answer names the flex_attention that asks for its log-sum-exp, which the CPU lowering cannot give, and
gives the marked line. No public report. Fix: `far, lse = F.scaled_dot_product_attention(q, keys, values), (q @
keys.mT / 4).logsumexp(-1)`
"""

# expect: torch fails flex_attention | return_lse, only supports inference
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from torch.nn.attention.flex_attention import flex_attention


class GatedMemory(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(32, 96), nn.Linear(32, 32)

    def forward(self, x, keys, values):
        q, k, v = (part.view(1, 16, 2, 16).transpose(1, 2).contiguous() for part in self.qkv(x).chunk(3, -1))
        near = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        far, lse = flex_attention(q, keys, values, return_lse=True)  # GUILTY
        mixed = near + far * lse.sigmoid()[..., None]
        return x + self.out(mixed.transpose(1, 2).flatten(2))


model, x = GatedMemory().eval(), torch.randn(1, 16, 32)
memory = {"keys": torch.randn(1, 2, 32, 16), "values": torch.randn(1, 2, 32, 16)}
with torch.no_grad():
    model(x, **memory)
    torch.compile(model, dynamic=False)(x, **memory)
