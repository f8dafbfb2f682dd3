"""A right answer says that the GRU's hidden state, kept on the module, starts afresh in every run of the ONNX model, at
the marked line. The first packet is right.

Fix: take the hidden state as an input and return it. Deleting the marked line also makes the two agree.

Model-labelled.
"""

# expect: torch differs state, attribute, buffer, hidden, mutat
import copy
import torch
import onnxruntime
from torch import nn


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(10, 10, batch_first=True)
        self.hidden = torch.zeros(1, 1, 10)

    def forward(self, x):
        x, hidden = self.gru(x, self.hidden)
        self.hidden = hidden.detach()  # GUILTY
        return x


class Bearings(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.norm, self.memory = nn.Linear(6, 10), nn.LayerNorm(10), Memory()
        self.out = nn.Sequential(nn.Linear(10, 10), nn.Tanh(), nn.Linear(10, 2, bias=False))

    def forward(self, packet):
        return self.out(self.memory(self.norm(self.lift(packet)).relu()))


torch.manual_seed(0)
model = Bearings().eval()
example = (torch.randn(1, 3, 6),)
reference = copy.deepcopy(model)
torch.onnx.export(model, example, "bearings.onnx", input_names=["packet"], dynamo=False)
session = onnxruntime.InferenceSession("bearings.onnx")
requests = [(torch.randn(1, 3, 6),) for _ in range(3)]
for inputs in requests:
    result = session.run(None, {"packet": inputs[0].numpy()})[0]
    expected = reference(*inputs)
    print("RESULT", (torch.as_tensor(result) - expected).abs().max().item())
