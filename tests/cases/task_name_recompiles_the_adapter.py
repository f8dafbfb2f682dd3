"""A right answer says that the model was recompiled because the guard on the task string failed, and gives the
marked line, which read it.
"""

# expect: torch warns recompil | task
import torch
from torch import nn

torch.manual_seed(0)


class Adapters(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.by_name = nn.ModuleDict({name: nn.Linear(4, 4) for name in names})

    def forward(self, x, options):
        adapter = self.by_name[options["task"]]  # GUILTY
        return x + adapter(x)


class Shared(nn.Module):
    def __init__(self, names):
        super().__init__()
        self.trunk = nn.Linear(4, 4)
        self.adapters = Adapters(names)

    def forward(self, x, options):
        return self.adapters(self.trunk(x).relu(), options)


NAMES = ["rank", "tag", "summarise", "translate"]
fast = torch.compile(Shared(NAMES).eval(), backend="eager")
with torch.inference_mode():
    for name in NAMES * 2:
        fast(torch.ones(2, 4), options={"task": name})
