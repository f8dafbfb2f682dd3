"""A right answer names the least-squares solve, whose outputs have a shape that depends on the data, and gives the
marked line. No public report. Fix: `fit = torch.linalg.solve(design.mT @ design, design.mT @ sparse)`
"""

# expect: torch fails lstsq | dynamicoutputshape, dynamic output, dynamic shape
import tempfile

import torch
import torch.nn.functional as F
from torch import nn


class DepthAlignment(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.depth = nn.Linear(4, 8), nn.Linear(8, 1)

    def forward(self, features, sparse):
        relative = F.softplus(self.depth(self.hidden(features).tanh()))
        design = torch.cat([relative, torch.ones_like(relative)], -1)
        fit = torch.linalg.lstsq(design, sparse, driver="gels").solution  # GUILTY
        metric = design @ fit
        return metric.clamp(min=0.1), (metric - sparse).abs().mean()


def main():
    model, inputs = DepthAlignment().eval(), (torch.randn(1, 12, 4), torch.rand(1, 12, 1))
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        model(*inputs)
        exported = torch.export.export(model, inputs)
        path = torch._inductor.aoti_compile_and_package(exported, package_path=f"{folder}/depth.pt2")
        torch._inductor.aoti_load_package(path)(*inputs)


if __name__ == "__main__":
    main()
