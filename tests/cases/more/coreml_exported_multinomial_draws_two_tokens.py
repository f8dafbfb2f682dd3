"""A right answer names the multinomial, whose sample count the converter looks up as a variable and does not find,
and gives the marked line. No public report. Fix: `drafts =
probabilities.log().sub(torch.rand_like(probabilities).log().neg().log()).topk(2).indices`
"""

# expect: converters fails multinomial | not found in context
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class DraftHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.hidden, self.vocab = nn.LayerNorm(8), nn.Linear(8, 16), nn.Linear(16, 20)

    def forward(self, state, temperature):
        hidden = F.silu(self.hidden(self.norm(state[:, -1])))
        probabilities = (self.vocab(hidden) / temperature.clamp(min=0.1)).softmax(-1)
        drafts = torch.multinomial(probabilities, 2)  # GUILTY
        entropy = -(probabilities * probabilities.log()).sum(-1)
        return drafts, entropy


model, args, kwargs = DraftHead().eval(), (torch.randn(1, 5, 8),), {"temperature": torch.tensor([0.7])}
model(*args, **kwargs)
program = torch.export.export(model, args, kwargs).run_decompositions({})
with tempfile.TemporaryDirectory() as folder:
    torch.export.save(program, f"{folder}/draft.pt2")
    program = torch.export.load(f"{folder}/draft.pt2").run_decompositions({})
    ct.convert(program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True)
