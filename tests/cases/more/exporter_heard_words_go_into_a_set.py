"""A right answer says that the marked line puts predicted values into a Python set, so the capture depends on the
data. The model's author must rewrite the selection with tensors.
"""

# expect: torch fails data-dependent, data dependent, guard, tolist, symint, unhashable
import torch
from torch import nn

# isort: split
import onnxruntime


class Transcriber(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 5))
        self.words = nn.Embedding(5, 8)
        self.topic = nn.Linear(8, 3)

    def forward(self, x):
        best = self.encoder(x).argmax(-1)
        heard = sorted(set(best.tolist()))  # GUILTY
        return self.topic(self.words(torch.tensor(heard)).mean(0))


torch.manual_seed(0)
model = Transcriber().eval()
x = torch.randn(10, 6)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
