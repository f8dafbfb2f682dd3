"""A right answer says that tracing kept one side of the test on the pixel range, so the served 0 to 255 images are never
rescaled, and names the marked line.

Fix: `torch.where(image.max() > 1.5, image / 255, image)` in place of `image / 255 if image.max() > 1.5 else image`.

Model-labelled.
"""

# expect: converters differs branch, condition, bool, trac, baked, control flow
import torch
import openvino as ov
from torch import nn


def prepare(image):
    if image.shape[1] == 1:
        image = image.expand(-1, 3, -1, -1)
    image = image / 255 if image.max() > 1.5 else image  # GUILTY
    return (image - 0.45) / 0.25


class Leaves(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.Hardswish(), nn.Conv2d(8, 12, 3), nn.ReLU()
        )
        self.out = nn.Linear(12, 5)

    def forward(self, image):
        x = self.body(prepare(image))
        return self.out(x.mean((2, 3))).softmax(1)


torch.manual_seed(0)
model = Leaves().eval()
example = (torch.rand(1, 3, 16, 16),)
converted = ov.convert_model(model, example_input=example)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
requests = [(torch.rand(1, 3, 16, 16),), (torch.randint(0, 256, (1, 3, 16, 16)).float(),)]
for inputs in requests:
    result = compiled([x.numpy() for x in inputs])[0]
    print("RESULT", result.shape)
