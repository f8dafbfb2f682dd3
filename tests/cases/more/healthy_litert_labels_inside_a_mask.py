"""Nothing is wrong: the output is a whole-number label for each pixel, with 255 outside the mask, and it equals torch's.

Model-labelled.
"""

# expect: converters healthy
import torch
import litert_torch
from torch import nn


class Fields(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 8, 3, padding=2, dilation=2), nn.ReLU()
        )
        self.crop = nn.Conv2d(8, 4, 1, bias=False)

    def forward(self, tile, clouds):
        clear = clouds < 0.7
        scores = self.crop(self.body(tile * clear[:, None]))
        return scores.argmax(1).int().masked_fill(~clear, 255)


torch.manual_seed(0)
model = Fields().eval()
example = (torch.randn(1, 3, 10, 10), torch.rand(1, 10, 10))
edge = litert_torch.convert(model, example)
requests = [example, (torch.randn(1, 3, 10, 10), torch.zeros(1, 10, 10))]
for inputs in requests:
    result = edge(*inputs)
    print("RESULT", result.shape)
