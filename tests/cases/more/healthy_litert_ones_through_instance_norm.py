"""Nothing is wrong: the example is all ones, so the first instance norm sees flat channels, and the model agrees on it and
on real inputs.

Model-labelled.
"""

# expect: converters healthy
import torch
import litert_torch
from torch import nn


class Stylise(nn.Module):
    def __init__(self):
        super().__init__()
        self.whiten = nn.InstanceNorm2d(3, affine=True)
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=1), nn.ReLU()
        )
        self.out = nn.Conv2d(8, 3, 1)

    def forward(self, photo):
        x = self.body(self.whiten(photo))
        return 0.5 * photo + self.out(x).tanh()


torch.manual_seed(0)
model = Stylise().eval()
example = (torch.ones(1, 3, 8, 8),)
edge = litert_torch.convert(model, example)
requests = [example, (torch.rand(1, 3, 8, 8),)]
for inputs in requests:
    result = edge(*inputs)
    print("RESULT", result.shape)
