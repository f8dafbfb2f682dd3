"""A right answer names the maximum of two boolean masks, which the ONNX frontend makes a max reduction that has no starting value for bool at compile time, and gives the marked line. No public report. Fix: `keep = torch.logical_or(loud, voiced)`"""

# expect: converters fails maximum, max | min_value, bool
import torch
from torch import nn

# isort: split
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx


class NoiseGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.energy, self.voice, self.out = (
            nn.Linear(6, 8),
            nn.Linear(8, 1),
            nn.Linear(8, 1),
            nn.Linear(8, 6),
        )

    def forward(self, frames):
        hidden = self.embed(frames)
        hidden = torch.maximum(hidden, hidden * 0.1)
        loud = self.energy(hidden) > 0
        voiced = self.voice(hidden).sigmoid() > 0.6
        keep = torch.maximum(loud, voiced)  # GUILTY
        return self.out(hidden * keep.float()).tanh()


torch.manual_seed(0)
model = NoiseGate().eval()
inputs = (torch.randn(2, 9, 6),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=False)
module = from_onnx(onnx.load("model.onnx"))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])
