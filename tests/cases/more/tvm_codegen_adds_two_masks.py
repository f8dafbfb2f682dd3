"""A right answer names the sum of two boolean masks, for which LLVM code generation has no instruction, and gives
the marked line. No public report. Fix: `ignored = dark | bright`
"""

# expect: converters fails add | kdlfloat, matchescode
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class ExposureMask(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.out = nn.Conv2d(1, 4, 3, padding=1), nn.Conv2d(4, 1, 1)

    def forward(self, image):
        x = self.conv(image).relu() + image
        dark, bright = image < 0.1, image > 0.9
        ignored = dark + bright  # GUILTY
        x = x * (1 - ignored.float())
        return self.out(x).sigmoid() + image


model, image = ExposureMask().eval(), torch.rand(1, 1, 8, 8)
model(image)
module = from_exported_program(torch.export.export(model, (image,)))
passes = tvm.transform.Sequential(
    [
        relax.transform.LegalizeOps(),
        relax.transform.AnnotateTIROpPattern(),
        relax.transform.FuseOps(),
        relax.transform.FuseTIR(),
    ]
)
with tvm.transform.PassContext(opt_level=3):
    executable = tvm.compile(passes(module), target="llvm")
relax.VirtualMachine(executable, tvm.cpu())["main"](tvm.runtime.tensor(image.numpy()))
