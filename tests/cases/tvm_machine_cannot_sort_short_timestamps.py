"""A right answer names the argsort of int16 timestamps, which compiles but which the runtime's sort function refuses in the VirtualMachine, and gives the marked line. No public report. Fix: `order = ticks.int().argsort()`"""

# expect: converters fails argsort, sort | int16, unsupported input dtype
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class Events(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.score, self.head = nn.Linear(4, 8), nn.Linear(8, 1), nn.Linear(8, 2)

    def forward(self, events, ticks):
        hidden = self.embed(events).relu()
        order = ticks.argsort()  # GUILTY
        hidden = hidden.index_select(0, order)
        change = hidden[1:] - hidden[:-1]
        salient = self.score(change).squeeze(1).argsort(descending=True)
        chosen = change.index_select(0, salient[:3])
        return self.head(chosen).mean(0)


torch.manual_seed(0)
model = Events().eval()
inputs = (torch.randn(8, 4), torch.randperm(8).to(torch.int16))
model(*inputs)
module = from_exported_program(torch.export.export(model, inputs))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])
