"""A right answer names tril, which needs opset 14, and linalg_solve, which no opset has, each with its marked
line, from this one run.

Modelled on huggingface/optimum#1331.
"""

# expect: torch fails tril | linalg_solve, linalg.solve
import torch
from torch import nn
from torch.onnx import export

torch.manual_seed(0)


def causal(scores):
    return torch.tril(scores)  # GUILTY


class DeltaMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.key = nn.Linear(4, 4)
        self.register_buffer("ridge", 10 * torch.eye(5))

    def forward(self, x):
        keys = self.key(x).tanh()
        system = causal(keys @ keys.transpose(1, 2)) + self.ridge
        return torch.linalg.solve(system, x)  # GUILTY


def main():
    model = nn.Sequential(DeltaMixer(), nn.ReLU(), DeltaMixer()).eval()
    export(model, (torch.randn(2, 5, 4),), "mixer.onnx", dynamo=False, opset_version=13)


if __name__ == "__main__":
    main()
