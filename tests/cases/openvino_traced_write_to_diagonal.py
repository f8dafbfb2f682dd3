"""A right answer says that the PyTorch frontend cannot convert an index_put_ whose two index tensors follow a whole
dimension, as AtenIndexPutReplacer transposes the values with an order of the wrong rank, and gives the marked line.
"""

# expect: converters fails index_put, indexput | sequencemark, input order, rank, no conversion rule
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class GraphLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(8, 8)
        self.key = nn.Linear(8, 8)
        self.loop = nn.Linear(8, 1)

    def forward(self, x):
        affinity = self.query(x) @ self.key(x).transpose(1, 2)
        own = self.loop(x).squeeze(-1)
        nodes = torch.arange(x.shape[1])
        affinity[:, nodes, nodes] = own  # GUILTY
        return affinity.softmax(-1) @ x


model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), GraphLayer(), nn.Linear(8, 2)).eval()
points = torch.randn(2, 6, 4)
model(points)
ov.compile_model(ov.convert_model(model, example_input=points), "CPU")(points)
