"""A right answer names the floor division of negative whole numbers, which the TorchScript exporter rounds towards zero,
and the marked line. From a sweep.

Fix: `(offset + 70) // 7 - 10` in place of `offset // 7`.

Model-labelled.
"""

# expect: torch differs floor_divide, floordiv, div
import torch
import onnxruntime
from torch import nn


class Calendar(nn.Module):
    def __init__(self):
        super().__init__()
        self.week, self.month = nn.Embedding(21, 8), nn.Embedding(3, 8)

    def forward(self, day, holiday):
        month = day // 30
        offset = day - holiday
        week = offset // 7  # GUILTY
        return self.week(week + 10) + self.month(month)


class Demand(nn.Module):
    def __init__(self):
        super().__init__()
        self.calendar = Calendar()
        self.mix = nn.Sequential(nn.Linear(9, 16), nn.GELU(), nn.Linear(16, 1))

    def forward(self, day, holiday, price):
        features = torch.cat([self.calendar(day, holiday), price[..., None] / 2], -1)
        return self.mix(features).squeeze(-1)


torch.manual_seed(0)
model = Demand().eval()
example = (torch.randint(0, 60, (3, 9)), torch.randint(20, 40, (3, 1)), torch.rand(3, 9))
torch.onnx.export(model, example, "demand.onnx", input_names=["day", "holiday", "price"], dynamo=False)
session = onnxruntime.InferenceSession("demand.onnx")
result = session.run(None, {"day": example[0].numpy(), "holiday": example[1].numpy(), "price": example[2].numpy()})[0]
print("RESULT", result.shape)
