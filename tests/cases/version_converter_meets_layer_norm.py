"""A right answer names LayerNormalization, that onnx's converter cannot take it from opset 17 to 16, and the
marked line.
"""

# expect: torch fails layernorm, layer_norm | opset, version, adapter
import torch
import onnx
from onnx.version_converter import convert_version
from torch import nn

torch.manual_seed(0)


class PreNorm(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.norm = nn.LayerNorm(8)
        self.inner = inner

    def forward(self, x):
        normed = self.norm(x)  # GUILTY
        return x + self.inner(normed)


def export(path):
    model = nn.Sequential(nn.Linear(4, 8), PreNorm(nn.Linear(8, 8))).eval()
    torch.onnx.export(model, (torch.randn(2, 4),), path, dynamo=False, opset_version=17)


def downgrade(source, target):
    onnx.save(convert_version(onnx.load(source), 16), target)


export("block.onnx")
downgrade("block.onnx", "block_16.onnx")
