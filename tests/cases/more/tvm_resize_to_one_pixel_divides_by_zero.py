"""A right answer names the bilinear resize to 1x1 with align_corners, whose scale divides by zero when it is legalized, and gives the marked line. No public report. Fix: `coarse = x[:, :, :1, :1]`"""

# expect: converters fails interpolate, upsample_bilinear, resize | divide by zero
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class Pyramid(nn.Module):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse, self.head = nn.Conv2d(8, 4, 1), nn.Conv2d(8, 4, 1), nn.Conv2d(12, 2, 1)

    def forward(self, x):
        fine = F.interpolate(x, size=(4, 4), mode="bilinear", align_corners=True)
        coarse = F.interpolate(x, size=(1, 1), mode="bilinear", align_corners=True)  # GUILTY
        context = self.fine(fine).relu() + self.coarse(coarse).relu()
        context = F.interpolate(context, size=(16, 16), mode="bilinear", align_corners=True)
        return self.head(torch.cat([x, context], 1))


torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), Pyramid()).eval()
inputs = (torch.randn(1, 3, 16, 16),)
model(*inputs)
module = from_exported_program(torch.export.export(model, inputs))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])
