"""Nothing is wrong: the TracerWarnings concern a fixed table and a fixed width, writes through views are kept, and the
dictionary of outputs agrees at other sizes.

Model-labelled.
"""

# expect: torch healthy
import torch
import torch.nn.functional as F
from torch import nn


class Grasp(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.out = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 3, 1)

    def forward(self, image):
        mean = torch.tensor([0.48, 0.46, 0.41]).view(1, 3, 1, 1)
        x = self.stem(image - mean).relu()
        maps = self.out(x) / float(x.shape[1]) ** 0.5
        maps[:, :1].sigmoid_()
        return {"quality": maps[:, 0], "direction": F.normalize(maps[:, 1:], dim=1)}


torch.manual_seed(0)
model = Grasp().eval()
example = (torch.rand(1, 3, 8, 8),)
torch.jit.trace(model, example, strict=False).save("grasp.pt")
loaded = torch.jit.load("grasp.pt")
requests = [example, (torch.rand(3, 3, 12, 10),)]
for inputs in requests:
    result = loaded(*inputs)
    print("RESULT", sorted(result))
