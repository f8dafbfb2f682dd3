"""A right answer names the scatter_add whose source is longer than its index, which torch allows but ScatterElements refuses at run time, and gives the marked line. No public report. Fix: `mixed = mixed.scatter_add(1, source, attention[:, :6])`"""

# expect: torch fails scatter_add, scatterelements | indices vs updates, dimensions differs
import torch
from torch import nn

# isort: split
import onnxruntime


class Pointer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.vocab, self.attend = nn.Embedding(20, 8), nn.Linear(8, 20), nn.Linear(8, 7)

    def forward(self, source, history):
        state = self.embed(source).mean(1).tanh()
        mixed = self.vocab(state).softmax(-1)
        attention = self.attend(state).softmax(-1)  # six words and a sentinel
        mixed = mixed * attention[:, 6:]
        mixed = mixed.scatter_add(1, source, attention)  # GUILTY
        seen = torch.zeros_like(mixed).scatter_add(1, history, torch.ones(2, 3))
        return (mixed + 1e-6).log() - seen


torch.manual_seed(0)
model = Pointer().eval()
inputs = (torch.randint(20, (2, 6)), torch.randint(20, (2, 3)))
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=True)
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
session.run(None, {i.name: x.numpy() for i, x in zip(session.get_inputs(), inputs)})
