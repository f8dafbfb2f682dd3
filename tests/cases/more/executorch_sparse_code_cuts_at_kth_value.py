"""A right answer names kthvalue, which is outside Core ATen, and the marked line. Fix: take the last value of
`topk(5)`.
"""

# expect: converters fails kthvalue
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class SparseCoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(8, 16)
        self.decode = nn.Linear(16, 8)

    def forward(self, x):
        code = self.encode(x)
        cut = code.kthvalue(12, dim=-1, keepdim=True).values  # GUILTY
        return self.decode(code * (code >= cut))


torch.manual_seed(0)
model = SparseCoder().eval()
x = torch.randn(3, 8)
model(x)
lowered = to_edge_transform_and_lower(torch.export.export(model, (x,))).to_executorch()
with open("model.pte", "wb") as file:
    lowered.write_to_file(file)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
