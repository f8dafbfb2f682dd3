"""A right answer says that the tracer recorded len() and .item() as constants, and gives both marked lines.

Modelled on pytorch/pytorch#55151.
"""

# expect: torch warns incorrect, tracerwarning, constant
import torch
from torch import nn

torch.manual_seed(0)


def mean_of_rows(rows):
    return rows.sum(0) / len(rows)  # GUILTY


class PeakNorm(nn.Module):
    def forward(self, x):
        peak = x.abs().max().item()  # GUILTY
        return x / peak


class SetEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.each = nn.Sequential(PeakNorm(), nn.Linear(3, 8), nn.ReLU())

    def forward(self, points):
        return mean_of_rows(self.each(points))


def main():
    torch.onnx.export(
        SetEncoder().eval(),
        (torch.randn(6, 3),),
        "set.onnx",
        dynamo=False,
        input_names=["points"],
        dynamic_axes={"points": {0: "count"}},
    )


if __name__ == "__main__":
    main()
