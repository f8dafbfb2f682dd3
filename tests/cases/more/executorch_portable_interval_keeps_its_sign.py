"""A right answer names the remainder of negative whole numbers, which the portable kernel leaves negative, and the marked
line. From a sweep.

Fix: `(steps + 120) % 12` in place of `steps % 12`.

Model-labelled.
"""

# expect: converters differs remainder, modulo, fmod
import torch
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn


def describe(notes):
    steps = notes[:, 1:] - notes[:, :-1]
    pitch_class = notes[:, 1:] % 12
    interval = steps % 12  # GUILTY
    return torch.stack([pitch_class, interval, steps.abs()], 1).float() / 12


class Melody(nn.Module):
    def __init__(self):
        super().__init__()
        self.phrase = nn.Sequential(nn.Conv1d(3, 8, 3), nn.ReLU(), nn.Conv1d(8, 8, 3), nn.Tanh())
        self.style = nn.Linear(8, 4)

    def forward(self, notes):
        return self.style(self.phrase(describe(notes)).transpose(1, 2))


torch.manual_seed(0)
model = Melody().eval()
example = (torch.randint(40, 90, (2, 11)),)
exported = torch.export.export(model, example)
lowered = to_edge_transform_and_lower(exported).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
method = program.load_method("forward")
result = method.execute(list(example))[0]
print("RESULT", result.shape)
