"""A right answer says that logsigmoid is exported as Log of Sigmoid, which is minus infinity for very negative
scores, and gives the marked line. Fix: `-F.softplus(-scores)`.
"""

# expect: torch differs logsigmoid, log_sigmoid, sigmoid
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime


class Matcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.left = nn.Linear(6, 4)
        self.right = nn.Linear(6, 4)

    def forward(self, x):
        left, right = F.normalize(self.left(x), dim=-1), F.normalize(self.right(x), dim=-1)
        scores = 100 * left @ right.T - 10
        likelihood = F.logsigmoid(scores)  # GUILTY
        return likelihood.mean(-1)


torch.manual_seed(0)
model = Matcher().eval()
x = torch.randn(8, 6)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
