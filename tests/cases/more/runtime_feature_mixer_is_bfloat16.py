"""A right answer says that onnxruntime's CPU provider has no bfloat16 convolution, and names the marked line. Fix:
keep the mixer in float32 and drop the cast of its input.
"""

# expect: torch fails bfloat16, bf16
import torch
import onnxruntime
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1)
        self.mixer = nn.Conv2d(8, 8, 3, padding=1).to(torch.bfloat16)
        self.head = nn.Linear(8, 4)

    def forward(self, x):
        x = self.stem(x).relu()
        x = self.mixer(x.bfloat16())  # GUILTY
        return self.head(x.float().relu().mean((2, 3)))


torch.manual_seed(0)
model = Encoder().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
