"""A right answer names the asinh of a float16 tensor, for which LLVM code generation has no intrinsic, and gives
the marked line. No public report. Fix: `flux = torch.asinh(flux.float()).half()`
"""

# expect: converters fails asinh | unknown intrinsic
import torch
from torch import nn

# isort: split
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program


class Photometry(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(10, 16), nn.Linear(16, 1)

    def forward(self, flux, noise):
        noise = torch.asinh(noise * 4)
        flux = flux * 0.5
        flux = torch.asinh(flux)  # GUILTY
        x = torch.cat([flux.float() - noise, noise], -1)
        return self.second(self.first(x).relu()).sigmoid()


model, inputs = Photometry().eval(), (torch.randn(4, 5).half(), torch.rand(4, 5))
model(*inputs)
passes = tvm.transform.Sequential(
    [
        relax.transform.LegalizeOps(),
        relax.transform.AnnotateTIROpPattern(),
        relax.transform.FoldConstant(),
        relax.transform.FuseOps(),
        relax.transform.FuseTIR(),
    ]
)
with tvm.transform.PassContext(opt_level=3):
    module = passes(from_exported_program(torch.export.export(model, inputs)))
machine = relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*(tvm.runtime.tensor(x.numpy()) for x in inputs))
