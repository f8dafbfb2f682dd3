"""Nothing is wrong: topk may pick other experts among those tied at zero, but they carry no weight, so the outputs agree.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
from torch import nn


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.router, self.experts, self.shared = nn.Linear(8, 12), nn.Linear(8, 48), nn.Linear(8, 4)

    def forward(self, tokens):
        demand = (self.router(tokens) - 0.5).relu()
        weight, chosen = demand.topk(4, -1)
        answers = self.experts(tokens).tanh().unflatten(-1, (12, 4))
        picked = answers.gather(1, chosen[..., None].expand(-1, -1, 4))
        return self.shared(tokens) + (picked * weight[..., None]).sum(1)


torch.manual_seed(0)
model = Experts().eval()
example = (torch.randn(10, 8),)
torch.onnx.export(model, example, "experts.onnx", input_names=["tokens"], dynamo=True)
session = onnxruntime.InferenceSession("experts.onnx")
requests = [example, (torch.randn(10, 8) * 0.5,)]
for inputs in requests:
    result = session.run(None, {"tokens": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
