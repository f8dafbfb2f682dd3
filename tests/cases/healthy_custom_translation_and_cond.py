"""A right answer reports no failure and no warning: the custom op has a translation, the branch on data uses
torch.cond, and verify=True passes.
"""

# expect: torch healthy
import torch
from onnxscript import opset18 as op
from torch import Tensor, nn

torch.manual_seed(0)


@torch.library.custom_op("studio::soft_clip", mutates_args=())
def soft_clip(x: Tensor) -> Tensor:
    return x / (1 + x.abs())


@soft_clip.register_fake
def _(x):
    return torch.empty_like(x)


def soft_clip_in_onnx(x):
    return op.Softsign(x)


class Limiter(nn.Module):
    def forward(self, x):
        quiet = torch.cond(x.abs().max() > 1, lambda t: t * 0.5, lambda t: t * 2.0, (x,))
        return soft_clip(quiet)


table = {torch.ops.studio.soft_clip.default: soft_clip_in_onnx}
example = torch.linspace(-2, 2, 8)
torch.onnx.export(Limiter().eval(), (example,), "limiter.onnx", custom_translation_table=table, verify=True)
