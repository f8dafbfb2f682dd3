"""A right answer names linalg_inv, kthvalue and lgamma as unsupported, each with its marked line, from this one
run.

Modelled on pytorch/pytorch#107948.
"""

# expect: torch fails linalg_inv, linalg.inv | kthvalue | lgamma
import torch
from torch import nn

torch.manual_seed(0)


def unproject(pixels, intrinsics):
    to_rays = torch.linalg.inv(intrinsics)  # GUILTY
    return pixels @ to_rays.mT


class RobustScale(nn.Module):
    def cutoff(self, x):
        return x.abs().kthvalue(5, dim=1, keepdim=True).values  # GUILTY

    def forward(self, x):
        return x / (self.cutoff(x) + 1e-3)


class Evidence(nn.Module):
    def forward(self, x):
        alpha = nn.functional.softplus(x) + 1
        return torch.lgamma(alpha)  # GUILTY


class DepthHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleList([nn.Linear(3, 8), RobustScale(), nn.Linear(8, 2), Evidence()])

    def forward(self, *, pixels, intrinsics):
        x = unproject(pixels, intrinsics)
        for stage in self.stages:
            x = stage(x)
        return x


def main():
    inputs = {"pixels": torch.rand(2, 6, 3), "intrinsics": torch.eye(3).repeat(2, 1, 1)}
    model = DepthHead().eval()
    model(**inputs)
    torch.onnx.export(model, (), "depth.onnx", kwargs=inputs)


if __name__ == "__main__":
    main()
