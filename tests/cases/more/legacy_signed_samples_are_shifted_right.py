"""A right answer says that the right shift becomes a division that rounds negative samples towards zero, and gives
the marked line. Fix: take the floor of a float division by 16.
"""

# expect: torch differs rshift, shift, div
import torch
from torch import nn

# isort: split
import onnxruntime


class Codec(nn.Module):
    def __init__(self):
        super().__init__()
        self.analyse = nn.Conv1d(1, 4, 4, 2)
        self.synthesise = nn.ConvTranspose1d(4, 1, 4, 2)

    def forward(self, x):
        fixed = (self.analyse(x) * 64).to(torch.int32)
        coarse = fixed >> 4  # GUILTY
        return self.synthesise(coarse.float() / 4)


torch.manual_seed(0)
model = Codec().eval()
x = torch.randn(1, 1, 32)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False, opset_version=17)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
