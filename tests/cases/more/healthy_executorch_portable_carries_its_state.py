"""Nothing is wrong: the recurrent state goes in and comes out as a tensor, and the caller hands it back.

Model-labelled.
"""

# expect: converters healthy
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


class VoiceGate(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.update, self.candidate = nn.Linear(5, 8), nn.Linear(16, 8), nn.Linear(16, 8)
        self.out = nn.Linear(8, 1)

    def forward(self, frame, state):
        joined = torch.cat([self.lift(frame).relu(), state], 1)
        rate = self.update(joined).sigmoid()
        state = (1 - rate) * state + rate * self.candidate(joined).tanh()
        return self.out(state).sigmoid(), state


torch.manual_seed(0)
model = VoiceGate().eval()
state = torch.zeros(1, 8)
example = (torch.randn(1, 5), state)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
requests = [[torch.randn(1, 5)] for _ in range(4)]
for inputs in requests:
    result = method.execute([*inputs, state])
    expected = model(*inputs, state)
    print("RESULT", (result[0] - expected[0]).abs().max().item())
    state = result[1].clone()
