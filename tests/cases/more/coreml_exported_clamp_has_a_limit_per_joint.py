"""A right answer names the clamp whose bounds are constant tensors, which the converter compares as if they were
scalars, and gives the marked line. No public report. Fix: `target = torch.minimum(torch.maximum(target, self.low),
self.high)`
"""

# expect: converters fails clamp, clip | truth value, ambiguous
import tempfile

import torch
from torch import nn

# isort: split
import coremltools as ct


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(18, 32), nn.ELU(), nn.Linear(32, 32), nn.ELU())
        self.actor, self.critic = nn.Linear(32, 6), nn.Linear(32, 1)
        self.register_buffer("low", -torch.linspace(1, 2, 6))
        self.register_buffer("high", torch.linspace(1, 3, 6))

    def forward(self, state, joints):
        hidden = self.body(torch.cat([state.clamp(-5, 5), joints], -1))
        step = self.actor(hidden).clamp(-1, 1)
        target = joints + 0.25 * step
        target = target.clamp(self.low, self.high)  # GUILTY
        return target - joints, self.critic(hidden)


policy, example = Policy().eval(), (torch.randn(1, 12), torch.randn(1, 6))
policy(*example)
exported = torch.export.export(policy, example).run_decompositions({})
with tempfile.TemporaryDirectory() as folder:
    ct.convert(exported, minimum_deployment_target=ct.target.iOS18).save(f"{folder}/policy.mlpackage")
