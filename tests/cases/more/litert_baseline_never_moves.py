"""A right answer says that the running baseline, a plain attribute, is not kept between runs of the LiteRT model, at the
marked line. The first window is right and the later ones are wrong.

Fix: keep the baseline outside the model. Deleting the marked line makes the two agree.

Model-labelled.
"""

# expect: converters differs state, attribute, buffer, mutat, baseline
import copy
import torch
import litert_torch
from torch import nn


class RemoveGravity(nn.Module):
    def __init__(self):
        super().__init__()
        self.baseline = torch.zeros(1, 3, 1)

    def forward(self, window):
        baseline = 0.6 * self.baseline + 0.4 * window.mean(-1, keepdim=True)
        self.baseline = baseline.detach()  # GUILTY
        return window - baseline


class Steps(nn.Module):
    def __init__(self):
        super().__init__()
        self.centre = RemoveGravity()
        self.body = nn.Sequential(nn.Conv1d(3, 8, 3), nn.ReLU(), nn.Conv1d(8, 8, 3), nn.ReLU())
        self.out = nn.Linear(8, 3)

    def forward(self, window):
        return self.out(self.body(self.centre(window)).mean(-1))


torch.manual_seed(0)
model = Steps().eval()
example = (torch.randn(1, 3, 16) + 2,)
reference = copy.deepcopy(model)
edge = litert_torch.convert(model, example)
requests = [(torch.randn(1, 3, 16) + 2,) for _ in range(4)]
for inputs in requests:
    result = edge(*inputs)
    expected = reference(*inputs)
    print("RESULT", (torch.as_tensor(result) - expected).abs().max().item())
