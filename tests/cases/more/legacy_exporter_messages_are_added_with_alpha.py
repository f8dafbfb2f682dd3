"""A right answer names the index_add with an alpha other than 1, which the TorchScript exporter refuses, and gives
the marked line. No public report. Fix: `state = state.index_add(0, target, 0.5 * messages)`
"""

# expect: torch fails index_add | alpha != 1
import tempfile

import torch
from torch import nn


class GraphStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.node, self.message, self.out = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 2)

    def forward(self, nodes, source, target):
        state = self.node(nodes).tanh()
        messages = self.message(state[source]).relu()
        echo = torch.zeros_like(state).index_add(0, source, messages)
        state = state.index_add(0, target, messages, alpha=0.5)  # GUILTY
        return self.out(state - 0.1 * echo).log_softmax(-1)


def export(model, example, path):
    model(*example)
    torch.onnx.export(model, example, path, input_names=["nodes", "source", "target"], dynamo=False)


with tempfile.TemporaryDirectory() as folder, torch.no_grad():
    example = (torch.randn(5, 4), torch.tensor([0, 1, 3]), torch.tensor([2, 4, 0]))
    export(GraphStep().eval(), example, f"{folder}/graph.onnx")
