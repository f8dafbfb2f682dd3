"""A right answer says that capture failed on a data-dependent branch, and gives the marked line.

Modelled on pytorch/pytorch#163791.
"""

# expect: torch fails data-dependent, data dependent, datadependent, guard
import torch
from torch import nn

torch.manual_seed(0)


class Rotary(nn.Module):
    def __init__(self, trained_length=32):
        super().__init__()
        self.trained_length = trained_length
        self.register_buffer("rates", torch.logspace(0, -3, 8))

    def rates_for(self, positions):
        furthest = positions.max() + 1
        if furthest > self.trained_length:  # GUILTY
            return self.rates / 4
        return self.rates

    @torch.no_grad()
    def forward(self, positions):
        return (positions[..., None] * self.rates_for(positions)).cos()


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 8)
        self.rotary = Rotary()

    def forward(self, batch):
        return self.embed(batch["tokens"]) * self.rotary(batch["positions"])


def main():
    batch = {"tokens": torch.randint(50, (1, 6)), "positions": torch.arange(6)[None]}
    torch.onnx.export(Decoder().eval(), (), "decoder.onnx", kwargs={"batch": batch})


if __name__ == "__main__":
    main()
