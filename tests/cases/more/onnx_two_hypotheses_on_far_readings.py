"""A right answer names logaddexp, exported as log(exp + exp), and the marked line. The example is near both means and
agrees; the served readings are far off, so both exponentials underflow. From a sweep.

Fix: `torch.maximum(calm, busy) + F.softplus(-(calm - busy).abs())` in place of `torch.logaddexp(calm, busy)`.

Model-labelled.
"""

# expect: torch differs logaddexp, underflow, overflow, infinit, non-finite
import math
import torch
import onnxruntime
from torch import nn


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(6, 5)
        self.calm, self.busy = nn.Parameter(torch.randn(5)), nn.Parameter(torch.randn(5))
        self.log_spread = nn.Parameter(torch.full((5,), -0.1))

    def density(self, code, centre):
        distance = (code - centre) / self.log_spread.exp()
        return -0.5 * distance.square().sum(-1) - self.log_spread.sum()

    def forward(self, readings):
        code = self.project(readings)
        calm = self.density(code, self.calm) + math.log(0.7)
        busy = self.density(code, self.busy) + math.log(0.3)
        evidence = torch.logaddexp(calm, busy)  # GUILTY
        return torch.stack([-evidence / 5, (calm - busy).sigmoid()], 1)


torch.manual_seed(0)
model = Mixture().eval()
example = (torch.randn(4, 6),)
torch.onnx.export(model, example, "mixture.onnx", input_names=["readings"], dynamo=True)
session = onnxruntime.InferenceSession("mixture.onnx")
requests = [example, (torch.randn(4, 6) * 30,)]
for inputs in requests:
    result = session.run(None, {"readings": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
