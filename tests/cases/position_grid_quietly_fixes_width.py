"""A right answer names the width dimension, that adding the learned column table fixed it at 12 though the export
succeeded, and the marked line. The images and height dimensions stay dynamic.
"""

# expect: torch warns width | fixed, static, constant, specializ, specialis
import torch
import onnx
from torch import nn
from torch.export import Dim

torch.manual_seed(0)


class ColumnCode(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(torch.randn(1, 4, 1, 12))

    def forward(self, features):
        features = features.relu()
        return features + self.table  # GUILTY


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.ModuleList([nn.Conv2d(1, 4, 1), ColumnCode(), nn.Conv2d(4, 2, 1)])

    def forward(self, page):
        for layer in self.backbone:
            page = layer(page)
        return page


axes = {"page": {0: Dim("images"), 2: Dim("height"), 3: Dim("width")}}
torch.onnx.export(Reader().eval(), (torch.randn(2, 1, 9, 12),), "reader.onnx", dynamic_shapes=axes)
print([d.dim_param or d.dim_value for d in onnx.load("reader.onnx").graph.input[0].type.tensor_type.shape.dim])
