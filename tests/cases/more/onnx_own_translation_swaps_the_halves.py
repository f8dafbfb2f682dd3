"""A right answer names the custom operator, whose hand-written ONNX translation gates the wrong half, and the marked line
that calls it.

Fix: `first, second = op.Split` in place of `second, first = op.Split`.

Model-labelled.
"""

# expect: torch differs swiglu, custom, translation
import torch
import onnxruntime
import torch.nn.functional as F
from onnxscript import opset18 as op
from torch import nn


@torch.library.custom_op("kernels::swiglu", mutates_args=())
def swiglu(x: torch.Tensor) -> torch.Tensor:
    first, second = x.chunk(2, -1)
    return F.silu(first) * second


@swiglu.register_fake
def swiglu_shape(x):
    return x.new_empty(*x.shape[:-1], x.shape[-1] // 2)


def swiglu_in_onnx(x):
    second, first = op.Split(x, axis=-1, num_outputs=2)
    return op.Mul(op.Mul(first, op.Sigmoid(first)), second)


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.across = nn.LayerNorm(12), nn.Linear(5, 5)
        self.up, self.down, self.out = nn.Linear(12, 48), nn.Linear(24, 12), nn.Linear(12, 3)

    def forward(self, tokens):
        x = F.silu(self.across(tokens.transpose(1, 2))).transpose(1, 2)
        wide = self.up(self.norm(x))
        gated = swiglu(wide)  # GUILTY
        return self.out(x + self.down(gated))


torch.manual_seed(0)
model = Mixer().eval()
example = (torch.randn(2, 5, 12),)
torch.onnx.export(
    model,
    example,
    "mixer.onnx",
    input_names=["tokens"],
    dynamo=True,
    custom_translation_table={torch.ops.kernels.swiglu.default: swiglu_in_onnx},
)
session = onnxruntime.InferenceSession("mixer.onnx")
result = session.run(None, {"tokens": example[0].numpy()})[0]
print("RESULT", result.shape)
