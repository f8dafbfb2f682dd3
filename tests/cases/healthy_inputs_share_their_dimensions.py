"""A right answer reports no failure and no warning: the mask's dimensions equal those of the tokens because the
user gave them the same names.
"""

# expect: torch healthy
import torch
from torch import nn
from torch.export import Dim, export

torch.manual_seed(0)


class MaskedMean(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(30, 4)

    def forward(self, tokens, mask):
        weights = mask[..., None].float()
        return (self.embed(tokens) * weights).sum(1) / weights.sum(1).clamp(min=1)


axes = {0: Dim("batch"), 1: Dim("words", max=128)}
inputs = {"tokens": torch.randint(30, (3, 6)), "mask": torch.ones(3, 6, dtype=torch.bool)}
program = export(MaskedMean().eval(), (), inputs, dynamic_shapes={"tokens": axes, "mask": axes})
program.module()(tokens=torch.randint(30, (5, 9)), mask=torch.ones(5, 9, dtype=torch.bool))
torch.onnx.export(program).save("pool.onnx")
