"""A right answer names the attention whose fully masked rows are zeros in torch but not in ONNX, and the marked line.

The export's example has no padding; the served batch is padded on the left. Follows onnxscript PR 2479.
Fix: `attn_mask=allowed | torch.eye(x.shape[1], dtype=torch.bool)`.
"""

# expect: torch differs scaled_dot_product, attention, softmax
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(16, 48)

    def heads(self, x):
        return self.qkv(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4).unbind(0)


class Global(Attention):
    def forward(self, x, real):
        q, k, v = self.heads(x)
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=real[:, None, None])
        return x + mixed.transpose(1, 2).flatten(2)


class Causal(Attention):
    def forward(self, x, real):
        q, k, v = self.heads(x)
        steps = torch.arange(x.shape[1])
        allowed = (steps[:, None] >= steps) & real[:, None, None]
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=allowed)  # GUILTY
        return x + mixed.transpose(1, 2).flatten(2)


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.first, self.second, self.out = nn.Embedding(40, 16), Global(), Causal(), nn.Linear(16, 2)

    def forward(self, ids):
        real = ids != 0
        return self.out(self.second(self.first(self.words(ids), real), real).mean(1))


torch.manual_seed(0)
model = Ranker().eval()
torch.onnx.export(model, (torch.randint(1, 40, (2, 6)),), "ranker.onnx", input_names=["ids"])
ids = torch.tensor([[0, 0, 0, 5, 8, 3], [9, 4, 7, 1, 2, 6]])
got = onnxruntime.InferenceSession("ranker.onnx").run(None, {"ids": ids.numpy()})[0]
print("RESULT", abs(got - model(ids).detach().numpy()).max())
