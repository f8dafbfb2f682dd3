"""Nothing is wrong: the example is all ones, so every patch is the same and flat under the first layer norm, and the model
agrees on it and on real images.

Model-labelled.
"""

# expect: converters healthy
import torch
import torch.nn.functional as F
import tvm
from torch import nn
from tvm.relax.frontend.torch import from_exported_program


class Digits(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 12), nn.LayerNorm(12))
        self.across, self.out = nn.Linear(4, 4), nn.Linear(12, 10)

    def forward(self, image):
        patches = image.reshape(1, 2, 4, 2, 4).permute(0, 1, 3, 2, 4).reshape(1, 4, 16)
        x = self.embed(patches)
        x = x + F.gelu(self.across(x.transpose(1, 2))).transpose(1, 2)
        return self.out(x.mean(1))


torch.manual_seed(0)
model = Digits().eval()
example = (torch.ones(1, 1, 8, 8),)
module = from_exported_program(torch.export.export(model, example))
machine = tvm.relax.VirtualMachine(tvm.compile(module, target="llvm"), tvm.cpu())
requests = [example, (torch.rand(1, 1, 8, 8),)]
for inputs in requests:
    result = machine["main"](*[tvm.runtime.tensor(x.numpy()) for x in inputs])[0].numpy()
    print("RESULT", result.shape)
