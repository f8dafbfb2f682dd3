"""A right answer names the matrix inverse of the marked line, which TVM cannot import; the error itself speaks only
of a token input. Fix: write the 2 by 2 inverse as its adjugate over its determinant.
"""

# expect: converters fails inv, inverse
import torch
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Canonical(nn.Module):
    def __init__(self):
        super().__init__()
        self.point, self.pose, self.head = nn.Linear(2, 8), nn.Linear(8, 4), nn.Linear(2, 3)
        self.register_buffer("identity", torch.eye(2))

    def forward(self, x):
        pose = self.identity + 0.2 * self.pose(self.point(x).relu().mean(1)).tanh().reshape(-1, 2, 2)
        undo = torch.linalg.inv(pose)  # GUILTY
        return self.head(x @ undo).relu().mean(1)


torch.manual_seed(0)
model = Canonical().eval()
x = torch.randn(2, 9, 2)
model(x)
module = from_exported_program(torch.export.export(model, (x,)))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
