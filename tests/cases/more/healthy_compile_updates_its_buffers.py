"""Nothing is wrong: the compiled model updates its running mean and its count in place just as torch does.

Model-labelled.
"""

# expect: torch healthy
import copy
import torch
from torch import nn


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("seen", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(6))
        self.act = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 2))

    def forward(self, observed):
        self.seen.add_(1)
        self.mean.add_((observed.mean(0) - self.mean) / self.seen)
        return self.act((observed - self.mean).clamp(-5, 5))


torch.manual_seed(0)
model = Policy().eval()
example = (torch.randn(4, 6),)
reference = copy.deepcopy(model)
model.requires_grad_(False)
compiled = torch.compile(model)
requests = [example] + [(torch.randn(4, 6) + 3,) for _ in range(3)]
for inputs in requests:
    result = compiled(*inputs)
    expected = reference(*inputs)
    print("RESULT", (torch.as_tensor(result) - expected).abs().max().item())
