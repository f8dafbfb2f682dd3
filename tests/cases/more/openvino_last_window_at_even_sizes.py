"""A right answer names the padded average pool with ceil_mode, whose overhanging last window OpenVINO divides by another
count, and the marked line. Odd sizes, like the example's, have no such window and agree. From a sweep.

Fix: `F.avg_pool2d(F.pad(x, (1, 1, 1, 1)), 3, 2, ceil_mode=True, count_include_pad=False)` in place of `F.avg_pool2d(x,
3, 2, 1, ceil_mode=True)`.

Model-labelled.
"""

# expect: converters differs avg_pool, avgpool, averagepool
import torch
import openvino as ov
import torch.nn.functional as F
from torch import nn


class Texture(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.branch = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 8, 1)
        self.out = nn.Conv2d(8, 4, 1, bias=False)

    def forward(self, image):
        x = self.stem(image).relu()
        x = x + self.branch(F.avg_pool2d(x, 3, 1, 1)).sigmoid()
        x = F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)  # GUILTY
        return self.out(F.hardswish(x))


torch.manual_seed(0)
model = Texture().eval()
example = (torch.randn(1, 3, 9, 9),)
converted = ov.convert_model(model, example_input=example, input=[(1, 3, -1, -1)])
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
requests = [(torch.randn(1, 3, side, side),) for side in (9, 13, 10)]
for inputs in requests:
    result = compiled([x.numpy() for x in inputs])[0]
    print("RESULT", result.shape)
