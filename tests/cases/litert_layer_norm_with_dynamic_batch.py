"""A right answer says that lowering layer_norm ends in a TypeError because its input has a dynamic batch dimension,
and gives the marked line.

Modelled on google-ai-edge/litert-torch#711.
"""

# expect: converters fails layer_norm, layernorm | dynamic, symbolic, incompatible
import torch
from torch import nn

# isort: split
import litert_torch

torch.manual_seed(0)


class Head(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(16)

    def forward(self, x):
        x = torch.tanh(x)
        x = self.norm(x)  # GUILTY
        return torch.sigmoid(x)


model = Head().eval()
tokens = torch.randn(4, 5, 16)
model(tokens)
litert_torch.convert(model, (tokens,), dynamic_shapes=({0: torch.export.Dim("batch")},))
