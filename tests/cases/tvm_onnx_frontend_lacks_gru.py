"""A right answer says that the Relax ONNX frontend does not support the GRU operator, and gives the marked line."""

# expect: converters fails gru | not supported, unsupported, notimplemented, not implemented
import torch
from torch import nn

# isort: split
import onnx
from tvm.relax.frontend.onnx import from_onnx

torch.manual_seed(0)


class KeywordSpotter(nn.Module):
    def __init__(self):
        super().__init__()
        self.front = nn.Conv1d(10, 16, 3)
        self.recurrent = nn.GRU(16, 16, batch_first=True)
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        x = self.front(x).relu().transpose(1, 2)
        states, _ = self.recurrent(x)  # GUILTY
        return self.head(states.mean(1))


model = KeywordSpotter().eval()
example = torch.randn(1, 10, 8)
model(example)
torch.onnx.export(model, (example,), "spotter.onnx")
from_onnx(onnx.load("spotter.onnx"))
