"""A right answer names the einsum of an ellipsis operand with a vector, for which the converter builds a transpose
of the wrong rank, and gives the marked line. No public report. Fix: `scores = (mixed * self.probe).sum(-1)`
"""

# expect: converters fails einsum | perm should have the same length
import torch
from torch import nn

# isort: split
import coremltools as ct


class ProbePool(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Linear(8, 24), nn.Linear(8, 3)
        self.probe = nn.Parameter(torch.randn(4))

    def forward(self, x):
        q, k, v = (t.reshape(1, 6, 2, 4).transpose(1, 2) for t in self.qkv(x).chunk(3, -1))
        weights = torch.einsum("bhid,bhjd->bhij", q, k).mul(0.5).softmax(-1)
        mixed = torch.einsum("bhij,bhjd->bhid", weights, v)
        scores = torch.einsum("...ij,j->...i", mixed, self.probe)  # GUILTY
        pooled = (scores.softmax(-1).unsqueeze(-1) * mixed).sum(2)
        return self.out(pooled.flatten(1))


def main():
    model, x = ProbePool().eval(), torch.randn(1, 6, 8)
    model(x)
    program = torch.export.export(model, (x,)).run_decompositions({})
    ct.convert(program, minimum_deployment_target=ct.target.iOS17, skip_model_load=True)


if __name__ == "__main__":
    main()
