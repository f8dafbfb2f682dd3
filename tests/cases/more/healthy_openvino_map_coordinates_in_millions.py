"""Nothing is wrong: the coordinates are near five million, but the model subtracts its origin exactly before it does
anything else.

Model-labelled.
"""

# expect: converters healthy
import torch
import openvino as ov
import torch.nn.functional as F
from torch import nn


class Arrival(nn.Module):
    def __init__(self):
        super().__init__()
        self.stop, self.norm, self.out = nn.Linear(3, 12), nn.LayerNorm(12), nn.Linear(12, 1)

    def forward(self, metres):
        local = (metres - metres[:, :1]).clamp(-500, 500) / 100
        reach = local.square().sum(-1, keepdim=True).add(1).log()
        x = self.norm(self.stop(torch.cat([local, reach], -1))).relu()
        return F.softplus(self.out(x)).cumsum(1)


torch.manual_seed(0)
model = Arrival().eval()
origin = torch.tensor([450000.0, 5400000.0])
example = (origin + torch.randint(-200, 200, (1, 10, 2)),)
converted = ov.convert_model(model, example_input=example, input=[(1, ov.Dimension(2, 64), 2)])
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
requests = [(origin + torch.randint(-200, 200, (1, stops, 2)),) for stops in (10, 2, 64)]
for inputs in requests:
    result = compiled([x.numpy() for x in inputs])[0]
    print("RESULT", result.shape)
