"""A right answer names both cosine_similarity and diagonal, which OpenVINO does not convert, and their lines. Fix: a
product of normalised vectors, and indexing with two ranges.
"""

# expect: converters fails cosine_similarity | diagonal
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(6, 8)
        self.key = nn.Linear(6, 8)
        self.cut = nn.Linear(4, 2)

    def forward(self, x):
        query, key = self.query(x)[:, :, None], self.key(x)[:, None]
        alike = F.cosine_similarity(query, key, dim=-1)  # GUILTY
        with_next = alike.diagonal(offset=1, dim1=1, dim2=2)  # GUILTY
        return self.cut(with_next)


torch.manual_seed(0)
model = Tracker().eval()
x = torch.randn(2, 5, 6)
model(x)
converted = ov.convert_model(model, example_input=x)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled(x.numpy())[0]
print(result.shape)
