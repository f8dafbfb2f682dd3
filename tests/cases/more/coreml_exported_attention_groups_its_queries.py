"""A right answer names the scaled_dot_product_attention with enable_gqa, whose 4 query heads and 2 key heads the converter fails to broadcast, and gives the marked line. No public report. Fix: `y = F.scaled_dot_product_attention(q, torch.stack([k, k], 2).flatten(1, 2), torch.stack([v, v], 2).flatten(1, 2))`"""

# expect: converters fails scaled_dot_product_attention, sdpa, matmul | incompatible dim, gqa
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.local = nn.LayerNorm(32), nn.Linear(32, 32)
        self.q, self.k, self.v = nn.Linear(32, 32), nn.Linear(32, 16), nn.Linear(32, 16)
        self.out = nn.Linear(32, 32)

    def forward(self, x):
        h = self.local(x).view(1, 6, 4, 8).transpose(1, 2)
        h = F.scaled_dot_product_attention(h, h, h)
        x = self.norm(x + h.transpose(1, 2).flatten(2))
        q = self.q(x).view(1, 6, 4, 8).transpose(1, 2)
        k = self.k(x).view(1, 6, 2, 8).transpose(1, 2)
        v = self.v(x).view(1, 6, 2, 8).transpose(1, 2)
        y = F.scaled_dot_product_attention(q, k, v, enable_gqa=True)  # GUILTY
        return x + self.out(y.transpose(1, 2).flatten(2))


torch.manual_seed(0)
model = Layer().eval()
inputs = (torch.randn(1, 6, 32),)
model(*inputs)
ct.convert(torch.export.export(model, inputs).run_decompositions({}))
