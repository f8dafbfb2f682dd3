"""A right answer says that max_unpool2d becomes an index_put whose indices TVM has made float, and gives the marked
lines. Fix: upsample, and keep the places that equal their window maximum.
"""

# expect: converters fails unpool, indexput, index_put
# miss: Only the line of the unpooling is given.
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program


class SegNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Conv2d(3, 4, 3, padding=1)
        self.middle = nn.Conv2d(4, 4, 3, padding=1)
        self.decode = nn.Conv2d(4, 2, 3, padding=1)

    def forward(self, x):
        features = self.encode(x)
        small, places = F.max_pool2d(features, 2, return_indices=True)  # GUILTY
        small = self.middle(small).relu()
        large = F.max_unpool2d(small, places, 2)  # GUILTY
        return self.decode(large)


torch.manual_seed(0)
model = SegNet().eval()
x = torch.randn(1, 3, 8, 8)
model(x)
library = tvm.compile(from_exported_program(torch.export.export(model, (x,))), target="llvm")
machine = tvm.relax.VirtualMachine(library, tvm.cpu())
result = machine["main"](tvm.runtime.tensor(x.numpy()))[0].numpy()
print(result.shape)
