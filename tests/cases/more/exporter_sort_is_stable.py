"""A right answer names the sort with stable=True, an overload that has no ONNX function, and gives the marked line.
No public report. Fix: `order = torch.sort(expert, dim=0).indices`
"""

# expect: torch fails sort | no onnx function, no decompositions
import torch
from torch import nn


class Dispatcher(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.router, self.mix = nn.LayerNorm(8), nn.Linear(8, 4), nn.Linear(8, 8)

    def forward(self, batch):
        x = self.norm(batch["tokens"])
        ranked = torch.sort(self.router(x).softmax(-1) + batch["bias"], dim=-1, descending=True)
        expert = ranked.indices[:, 0]
        order = torch.sort(expert, dim=0, stable=True).indices  # GUILTY
        grouped = self.mix(x[order]).relu()
        return grouped * ranked.values[order, :1], order


model, batch = Dispatcher().eval(), {"tokens": torch.randn(12, 8), "bias": torch.zeros(4)}
model(batch)
torch.onnx.export(model, (), kwargs={"batch": batch}, dynamo=True, opset_version=21)
