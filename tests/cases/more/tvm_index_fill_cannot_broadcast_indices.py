"""A right answer names the index_fill on the last axis, which imports as an index_put whose indices cannot be broadcast at compile time, and gives the marked line. No public report. Fix: `logits = logits - 1e4 * (torch.arange(12)[:, None] == self.banned).float().sum(1)`"""

# expect: converters fails index_fill, index_put | cannot broadcast, index shapes
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class Speller(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(6, 16), nn.LayerNorm(16), nn.Linear(16, 12)
        self.register_buffer("banned", torch.tensor([0, 3, 7]))

    def forward(self, frames):
        hidden = F.gelu(self.embed(frames))
        hidden = self.norm(hidden + hidden.mean(1, keepdim=True))
        logits = self.head(hidden) / 0.7
        logits = logits.masked_fill(logits < -5, -5.0)
        logits = logits.index_fill(2, self.banned, -1e4)  # GUILTY
        return logits.softmax(-1)


torch.manual_seed(0)
model = Speller().eval()
inputs = (torch.randn(2, 5, 6),)
model(*inputs)
module = from_exported_program(torch.export.export(model, inputs))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])
