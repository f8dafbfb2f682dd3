"""A right answer says that the view has the example's batch size built in, so the converted model cannot take another,
and gives the marked line.
"""

# expect: converters fails view, reshape | shape
import torch
from torch import nn

# isort: split
import openvino

torch.manual_seed(0)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, x):
        queries = self.project(x)
        heads = queries.view(len(x), 5, 2, 4)  # GUILTY
        return heads.transpose(1, 2).softmax(-1)


openvino.save_model(openvino.convert_model(Heads().eval(), example_input=torch.randn(1, 5, 8)), "heads.xml")
openvino.Core().read_model("heads.xml").reshape([4, 5, 8])
