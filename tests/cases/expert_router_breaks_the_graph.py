"""A right answer names two graph breaks, one for the data-dependent branch and one for print, each with its marked
line.

Modelled on vllm-project/vllm-omni#7432.
"""

# expect: torch warns break | data-dependent, data dependent, branch, jump | print
import torch
from torch import nn

torch.manual_seed(0)


def report(load):
    print("expert load", load)  # GUILTY


class Router(nn.Module):
    def __init__(self):
        super().__init__()
        self.text, self.image = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x, is_image):
        out = self.text(x)
        if is_image.any():  # GUILTY
            out = torch.where(is_image[:, None], self.image(x), out)
        return out


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(4)
        self.router = Router()

    def forward(self, x, is_image):
        routed = self.router(self.norm(x), is_image)
        report(is_image.float().mean())
        return x + routed


def main():
    layer = torch.compile(Layer().eval(), backend="eager")
    with torch.no_grad():
        layer(torch.randn(3, 4), is_image=torch.tensor([False, True, False]))


if __name__ == "__main__":
    main()
