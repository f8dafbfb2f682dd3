"""A right answer says that .numpy() cannot be called on a tensor during capture, and gives the marked line.

Modelled on pytorch/pytorch#148779.
"""

# expect: torch fails numpy
import numpy as np
import torch
from torch.export import export
from torch.nn import Conv1d, Module, Sequential

torch.manual_seed(0)


def unwrap_phase(phase):
    values = phase.detach().cpu().numpy()  # GUILTY
    return torch.from_numpy(np.unwrap(values)).float()


class Oscillator(Module):
    def forward(self, pitch):
        return unwrap_phase(pitch.cumsum(-1)).sin()


vocoder = Sequential(Conv1d(1, 4, 3), Sequential(Oscillator(), Conv1d(4, 1, 1))).eval()
example = torch.rand(1, 1, 20)
vocoder(example)
export(vocoder, (example,))
