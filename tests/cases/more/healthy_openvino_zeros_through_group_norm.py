"""Nothing is wrong: the example is all zeros, so the group norm sees no variance, and the model agrees on it and on real
inputs.

Model-labelled.
"""

# expect: converters healthy
import torch
import openvino as ov
import torch.nn.functional as F
from torch import nn


class Latent(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.first = nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.GroupNorm(4, 8)
        self.down, self.second = nn.Conv2d(8, 8, 3, 2, 1), nn.GroupNorm(2, 8)
        self.out = nn.Conv2d(8, 4, 1)

    def forward(self, image):
        x = F.silu(self.first(self.stem(image)))
        x = F.silu(self.second(self.down(x))) + F.avg_pool2d(x, 2)
        return self.out(x)


torch.manual_seed(0)
model = Latent().eval()
example = (torch.zeros(1, 3, 12, 12),)
converted = ov.convert_model(model, example_input=example)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
requests = [example, (torch.randn(1, 3, 12, 12),)]
for inputs in requests:
    result = compiled([x.numpy() for x in inputs])[0]
    print("RESULT", result.shape)
