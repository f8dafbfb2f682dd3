"""A right answer names the bincount with weights, which the exporter cannot translate, and gives the marked line.
No public report. Fix: `totals = torch.zeros(4).scatter_add(0, owner, energy)`
"""

# expect: torch fails bincount | with weights
import tempfile

import torch
import torch.nn.functional as F
from torch import nn


class MoleculeEnergy(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.atom = nn.Embedding(10, 8), nn.Linear(3, 8), nn.Linear(8, 1)

    def forward(self, species, positions, owner):
        x = self.embed(species) * self.mix(positions).tanh()
        energy = self.atom(F.silu(x)).squeeze(-1)
        atoms = torch.bincount(owner, minlength=4)
        totals = torch.bincount(owner, weights=energy, minlength=4)  # GUILTY
        return totals * 27.2, atoms.clamp(min=1)


def main():
    model = MoleculeEnergy().eval().requires_grad_(False)
    example = (torch.randint(0, 10, (6,)), torch.randn(6, 3), torch.tensor([0, 0, 1, 2, 2, 3]))
    model(*example)
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, example, f"{folder}/energy.onnx", opset_version=20, dynamo=True)


if __name__ == "__main__":
    main()
