"""A right answer names the Linear whose input joins a raw income with features near 1, so that one int8 scale rounds those
features to zero, and the marked line. The float ONNX model is right.

Fix: pass `nodes_to_exclude=["/joint/MatMul"]` to quantize_dynamic.

Model-labelled.
"""

# expect: torch differs matmul, gemm, linear, addmm | quantiz, quantis, int8
import torch
import onnxruntime
from onnxruntime import quantization
from torch import nn


class Credit(nn.Module):
    def __init__(self):
        super().__init__()
        self.history = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 11))
        self.joint, self.hidden, self.out = (
            nn.Linear(12, 16, bias=False),
            nn.Linear(16, 16),
            nn.Linear(16, 3, bias=False),
        )
        with torch.no_grad():
            self.joint.weight[:, -1] *= 1e-5

    def forward(self, habits, income):
        profile = self.history(habits).tanh()
        features = torch.cat([profile, income], 1)
        x = self.joint(features)  # GUILTY
        x = x.tanh()
        x = x + self.hidden(x).tanh()
        return self.out(x)


torch.manual_seed(0)
model = Credit().eval()
example = (torch.randn(16, 6), torch.rand(16, 1) * 90000)
torch.onnx.export(model, example, "credit.onnx", input_names=["habits", "income"], dynamo=False)
quantization.quantize_dynamic("credit.onnx", "credit.int8.onnx", per_channel=True, reduce_range=True)
session = onnxruntime.InferenceSession("credit.int8.onnx")
result = session.run(None, {"habits": example[0].numpy(), "income": example[1].numpy()})[0]
print("RESULT", result.shape)
