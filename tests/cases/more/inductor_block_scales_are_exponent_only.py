"""A right answer names the cast to float8_e8m0fnu, a type that the C++ code generator has no name for, and gives
the marked line. No public report. Fix: `exponents = (scale.log2() + 127).to(torch.uint8)`
"""

# expect: torch fails float8_e8m0fnu, convert_element_type, _to_copy | keyerror
import torch
from torch import nn


class BlockQuantiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.project = nn.LayerNorm(16), nn.Linear(16, 32)

    def forward(self, x):
        blocks = self.project(self.norm(x)).view(-1, 4, 8)
        scale = (blocks.abs().amax(-1, keepdim=True) / 127).log2().ceil().exp2()
        codes = (blocks / scale).round().to(torch.int8)
        exponents = scale.to(torch.float8_e8m0fnu).view(torch.uint8)  # GUILTY
        return codes, exponents.to(torch.int32) - 127


model, x = BlockQuantiser().eval(), torch.randn(4, 16)
with torch.inference_mode():
    model(x)
    torch.compile(model, options={"epilogue_fusion": False})(x)
