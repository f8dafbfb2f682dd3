"""A right answer names scatter_reduce, whose "mean" the exporter does not reproduce, and the marked line. From a sweep.

Fix: `own.scatter_add(0, index, messages) / torch.ones_like(own).scatter_add(0, index, torch.ones_like(messages))` in
place of `own.scatter_reduce(0, index, messages, "mean")`.

Model-labelled.
"""

# expect: torch differs scatter
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


class Round(nn.Module):
    def __init__(self):
        super().__init__()
        self.send, self.keep = nn.Linear(12, 12), nn.Linear(12, 12)

    def forward(self, nodes, edges):
        messages = self.send(nodes)[edges[0]].tanh()
        index = edges[1][:, None].expand_as(messages)
        own = self.keep(nodes)
        total = torch.zeros_like(own).scatter_add(0, index, messages)
        average = own.scatter_reduce(0, index, messages, "mean")  # GUILTY
        return F.relu(average + 0.1 * total)


class Molecule(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.round, self.charge = nn.Linear(5, 12), Round(), nn.Linear(12, 2)

    def forward(self, atoms, bonds):
        nodes = self.round(self.embed(atoms).relu(), bonds)
        return self.charge(nodes - nodes.mean(0))


torch.manual_seed(0)
model = Molecule().eval()
example = (torch.randn(7, 5), torch.randint(0, 7, (2, 18)))
torch.onnx.export(model, example, "molecule.onnx", input_names=["atoms", "bonds"], dynamo=True)
session = onnxruntime.InferenceSession("molecule.onnx")
result = session.run(None, {"atoms": example[0].numpy(), "bonds": example[1].numpy()})[0]
print("RESULT", result.shape)
