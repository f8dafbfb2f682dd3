"""A right answer says that Inductor failed to lower fractional_max_pool2d, whose window came out as 0, though the
model runs eagerly, and gives the marked line.

Modelled on pytorch/pytorch#188218.
"""

# expect: torch fails fractional_max_pool2d | lower, inductor
import torch
from torch import nn
from torch.nn.functional import fractional_max_pool2d

torch.manual_seed(0)


class Shrink(nn.Module):
    def pool(self, x):
        return fractional_max_pool2d(x, x.shape[-1] // 16, output_size=(4, 4))  # GUILTY

    def forward(self, x):
        return self.pool(x.relu()).flatten(1)


def main():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), Shrink(), nn.Linear(32, 3)).eval()
    thumbnail = torch.randn(1, 1, 12, 12)
    with torch.no_grad():
        model(thumbnail)
        torch.compile(model)(thumbnail)


if __name__ == "__main__":
    main()
