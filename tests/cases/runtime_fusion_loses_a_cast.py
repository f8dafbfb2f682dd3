"""A right answer says that the file is valid, and that onnxruntime's own optimisation of (1 / d) * cast breaks it at the marked line.

Follows onnxruntime 32416. Fix: `return total * torch.div(1.0, degree)`, without the idle cast, or disabled_optimizers=["DivMulFusion"].
"""

# expect: torch fails cast, mul | fusion, divmul
import torch
import onnx
import onnxruntime
from torch import nn


def average(messages, degree):
    total = messages.tanh()
    return total.float() * torch.div(1.0, degree)  # GUILTY


class GraphLayer(nn.Module):
    def __init__(self):
        super().__init__()
        self.send, self.out = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, nodes, edges):
        links = edges.float()
        degree = links.sum(-1, keepdim=True) + 1
        return self.out(average(links @ self.send(nodes), degree).relu() * 2)


torch.manual_seed(0)
model = GraphLayer().eval()
nodes, edges = torch.randn(5, 4), torch.rand(5, 5) > 0.5
torch.onnx.export(model, (nodes, edges), "graph.onnx", input_names=["nodes", "edges"], dynamo=False)
onnx.checker.check_model("graph.onnx", full_check=True)
got = onnxruntime.InferenceSession("graph.onnx").run(None, {"nodes": nodes.numpy(), "edges": edges.numpy()})[0]
print("RESULT", abs(got - model(nodes, edges).detach().numpy()).max())
