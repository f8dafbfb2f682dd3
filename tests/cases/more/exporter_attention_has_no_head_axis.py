"""A right answer names the scaled_dot_product_attention on 3-D tensors, as its ONNX translation takes only 4-D ones, and gives the marked line. No public report. Fix: `pooled = F.scaled_dot_product_attention(query[:, None], x[:, None], x[:, None])[:, 0]`"""

# expect: torch fails scaled_dot_product_attention, sdpa | 4d, 4-d
import torch
import torch.nn.functional as F
from torch import nn


class SetEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(6, 16), nn.LayerNorm(16), nn.Linear(16, 3)
        self.seed = nn.Parameter(torch.randn(1, 1, 16))

    def forward(self, points):
        x = self.embed(points)
        heads = x.view(2, 7, 2, 8).transpose(1, 2)
        heads = F.scaled_dot_product_attention(heads, heads, heads)
        x = self.norm(x + heads.transpose(1, 2).flatten(2))
        query = self.seed.expand(2, -1, -1)
        pooled = F.scaled_dot_product_attention(query, x, x)  # GUILTY
        return self.head(pooled[:, 0])


torch.manual_seed(0)
model = SetEncoder().eval()
inputs = (torch.randn(2, 7, 6),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=True)
