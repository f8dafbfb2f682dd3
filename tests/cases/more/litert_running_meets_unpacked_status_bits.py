"""A right answer names the bitwise and of integers, which stays a TensorFlow op that the LiteRT flatbuffer cannot
hold, and gives the marked line. No public report. Fix: `mode = status % 4`
"""

# expect: converters fails bitwise_and, bitwiseand, __and__ | not supported by the native, tf select
import torch
from torch import nn

# isort: split
import litert_torch


class Telemetry(nn.Module):
    def __init__(self):
        super().__init__()
        self.mode, self.sensor, self.head = nn.Embedding(4, 8), nn.Linear(3, 8), nn.Linear(8, 2)

    def forward(self, values, status):
        valid = (values > -2) & (values < 2)
        x = self.sensor(torch.where(valid, values, 0.0))
        mode = status & 3  # GUILTY
        x = (x + self.mode(mode)).relu()
        return self.head(x.mean(1)).softmax(-1)


model, sample = Telemetry().eval(), (torch.randn(1, 10, 3), torch.randint(256, (1, 10), dtype=torch.int32))
with torch.no_grad():
    expected = model(*sample)
    edge = litert_torch.convert(model, sample)
print(abs(edge(*sample) - expected.numpy()).max())
