"""A right answer names the float64 flex_attention, a dtype that Inductor's CPU lowering refuses, and gives the marked line. No public report. Fix: `precise = F.scaled_dot_product_attention(q.double(), k.double(), v.double())`"""

# expect: torch fails flex_attention, flexattention | float64, double, dtype
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import flex_attention


class Refiner(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.norm, self.out = nn.Linear(32, 96), nn.LayerNorm(32), nn.Linear(32, 32)

    def forward(self, x):
        q, k, v = self.qkv(self.norm(x)).view(1, 16, 3, 2, 16).permute(2, 0, 3, 1, 4).contiguous()
        v = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        precise = flex_attention(q.double(), k.double(), v.double())  # GUILTY
        y = precise.float().transpose(1, 2).flatten(2)
        return x + self.out(y).relu()


torch.manual_seed(0)
model = Refiner().requires_grad_(False).eval()
inputs = (torch.randn(1, 16, 32),)
model(*inputs)
with torch.no_grad():
    torch.compile(model)(*inputs)
