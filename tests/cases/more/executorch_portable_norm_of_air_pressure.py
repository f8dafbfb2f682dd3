"""A right answer names the first layer norm, whose portable kernel loses the variance of readings near 1013 to
cancellation, and the marked line. The example is centred and agrees. From a sweep.

Fix: `self.window(pressure - pressure[:, :1])` in place of `self.window(pressure)`.

Model-labelled.
"""

# expect: converters differs layer_norm, layernorm
import torch
import torch.nn.functional as F
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class Storm(nn.Module):
    def __init__(self):
        super().__init__()
        self.window, self.inner = nn.LayerNorm(24), nn.LayerNorm(16)
        self.read, self.trend, self.out = nn.Linear(24, 16), nn.Linear(23, 16), nn.Linear(16, 3)

    def forward(self, pressure):
        trend = self.trend(pressure[:, 1:] - pressure[:, :-1])
        shape = self.window(pressure)  # GUILTY
        x = self.read(shape).tanh() + trend.tanh()
        return self.out(F.gelu(self.inner(x)))


torch.manual_seed(0)
model = Storm().eval()
example = (torch.randn(4, 24),)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
requests = [example, (1013 + 0.4 * torch.randn(4, 24),)]
for inputs in requests:
    result = method.execute(list(inputs))[0]
    print("RESULT", result.shape)
