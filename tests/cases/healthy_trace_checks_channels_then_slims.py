"""Nothing is wrong: the TracerWarning comes from an assertion on a fixed size, and the slimmed model is right at new sizes.

Needs onnxslim 0.1.99.
"""

# expect: torch healthy
import torch
import onnxruntime
import onnxslim
import torch.nn.functional as F
from torch import nn


class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8)

    def forward(self, image):
        assert image.shape[1] == 3, "expected RGB"
        return F.silu(self.norm(self.conv(F.pad(image, (0, 1, 0, 1)))))


class Matte(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.out = Stem(), nn.Conv2d(8, 1, 1)

    def forward(self, image):
        return F.interpolate(self.out(self.stem(image)), size=image.shape[-2:], mode="bilinear").sigmoid()


torch.manual_seed(0)
model = Matte().eval()
axes = {"image": {0: "batch", 2: "height", 3: "width"}}
torch.onnx.export(
    model, (torch.rand(1, 3, 16, 16),), "matte.onnx", input_names=["image"], dynamic_axes=axes, dynamo=False
)
onnxslim.slim("matte.onnx", "matte.slim.onnx")
session = onnxruntime.InferenceSession("matte.slim.onnx")
for shape in ((1, 3, 16, 16), (2, 3, 21, 30)):
    image = torch.rand(shape)
    torch.testing.assert_close(torch.from_numpy(session.run(None, {"image": image.numpy()})[0]), model(image).detach())
print("RESULT equal")
