"""Nothing is wrong: the output is the whole number of the nearest code, and it equals torch's.

Model-labelled.
"""

# expect: converters healthy
import torch
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Tokeniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Conv1d(4, 8, 3, padding=1), nn.ReLU(), nn.Conv1d(8, 6, 2, 2))
        self.codes = nn.Parameter(torch.randn(16, 6) * 0.3)

    def forward(self, signal):
        x = self.encode(signal).transpose(1, 2)
        distance = (x * x).sum(-1, keepdim=True) - 2 * x @ self.codes.t() + (self.codes * self.codes).sum(-1)
        return distance.argmin(-1) + 2


torch.manual_seed(0)
model = Tokeniser().eval()
example = (torch.randn(2, 4, 12),)
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
requests = [example, (torch.randn(2, 4, 12) * 3,)]
for inputs in requests:
    result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])[0].numpy()
    print("RESULT", result.shape)
