"""A right answer names the roll by 7, which the exported slices do not wrap when the dynamic axis is shorter than 7, and
the marked line. Longer inputs agree. From a sweep.

Fix: `x[:, :, (torch.arange(x.shape[2]) + 6 * x.shape[2] - 7) % x.shape[2]]` in place of `x.roll(7, 2)`.

Model-labelled.
"""

# expect: torch differs roll, slice
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


def with_lags(x):
    yesterday = x.roll(1, 2)
    last_week = x.roll(7, 2)  # GUILTY
    return torch.cat([x, yesterday, last_week], 1)


class Seasonal(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.mix, self.out = nn.Conv1d(2, 6, 1), nn.Conv1d(18, 12, 1), nn.Conv1d(12, 1, 3, padding=1)

    def forward(self, sales):
        level = sales.mean(2, keepdim=True)
        x = with_lags(self.lift(sales - level).tanh())
        return self.out(F.gelu(self.mix(x)))


torch.manual_seed(0)
model = Seasonal().eval()
example = (torch.randn(1, 2, 14),)
torch.onnx.export(
    model, example, "seasonal.onnx", input_names=["sales"], dynamo=False, dynamic_axes={"sales": {2: "days"}}
)
session = onnxruntime.InferenceSession("seasonal.onnx")
requests = [(torch.randn(1, 2, days),) for days in (14, 28, 5)]
for inputs in requests:
    result = session.run(None, {"sales": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
