"""A right answer reports no failure and no warning: the only recompile makes the batch dynamic, and the branch on
a Python flag breaks no graph.
"""

# expect: torch healthy
import torch
from torch import nn

torch.manual_seed(0)


class Residual(nn.Module):
    def __init__(self, gated):
        super().__init__()
        self.gated = gated
        self.inner = nn.Linear(6, 6)

    def forward(self, x):
        update = self.inner(x)
        if self.gated:
            update = update * x.sigmoid()
        return x + update


def main():
    model = torch.compile(nn.Sequential(Residual(True), Residual(False)).eval(), backend="aot_eager")
    with torch.no_grad():
        for rows in range(2, 16):
            model(torch.randn(rows, 6))


if __name__ == "__main__":
    main()
