"""A right answer names the max over a boolean mask, exported as an ArgMax that does not take booleans, and gives
the marked line. No public report. Fix: `stopped, first = (stop > 0.5).float().max(dim=1)`
"""

# expect: torch fails max, argmax | tensor(bool)
import torch
from torch import nn

# isort: split
import onnxruntime as ort


class StopHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.stop, self.token = nn.Linear(8, 16), nn.Linear(16, 1), nn.Linear(16, 12)

    def forward(self, states):
        x = self.hidden(states).relu()
        confidence, tokens = self.token(x).softmax(-1).max(dim=-1)
        stop = self.stop(x).squeeze(-1).sigmoid()
        stopped, first = (stop > 0.5).max(dim=1)  # GUILTY
        length = torch.where(stopped.bool(), first + 1, states.shape[1])
        return {"tokens": tokens, "confidence": confidence.mean(1), "length": length}


model, states = StopHead().eval(), torch.randn(2, 9, 8)
model(states)
program = torch.onnx.export(model, (states,), dynamic_shapes={"states": {1: "time"}}, dynamo=True)
session = ort.InferenceSession(program.model_proto.SerializeToString(), providers=["CPUExecutionProvider"])
session.run(None, {"states": states.numpy()})
