"""A right answer names the bilinear shrink, whose antialias TVM ignores, and the marked line. From a sweep.

Fix: `antialias=False` in place of `antialias=True`.

Model-labelled.
"""

# expect: converters differs antialias, bilinear, interpolate, upsample, resize
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Saliency(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1)
        )

    def forward(self, photo):
        x = (photo - 0.5) / 0.25
        small = F.interpolate(x, size=(8, 8), mode="bilinear", antialias=True)  # GUILTY
        coarse = self.body(small)
        return F.interpolate(coarse, size=(24, 24), mode="bilinear").sigmoid()


torch.manual_seed(0)
model = Saliency().eval()
example = (torch.rand(1, 3, 24, 24),)
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in example])[0].numpy()
print("RESULT", result.shape)
