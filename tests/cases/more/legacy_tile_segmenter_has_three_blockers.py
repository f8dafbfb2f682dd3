"""A right answer names all three blockers and their lines: rot90, nearest-exact resizing, and a threshold other than
zero. Fix: flip and transpose, plain nearest (the factor is whole), and torch.where.
"""

# expect: torch fails rot90 | nearest_exact, nearest-exact | threshold
# miss: The third blocker is not listed.
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 8, 3, 2, 1)
        self.mix = nn.Conv2d(8, 8, 3, padding=1)
        self.mask = nn.Conv2d(8, 1, 1)

    def forward(self, x):
        features = self.down(x).relu()
        turned = torch.rot90(features, 1, (2, 3))  # GUILTY
        features = self.mix(features + turned).relu()
        full = F.interpolate(features, scale_factor=2, mode="nearest-exact")  # GUILTY
        chance = self.mask(full).sigmoid()
        return F.threshold(chance, 0.45, 0.0)  # GUILTY


torch.manual_seed(0)
model = Segmenter().eval()
x = torch.randn(1, 3, 16, 16)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False, opset_version=17)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
