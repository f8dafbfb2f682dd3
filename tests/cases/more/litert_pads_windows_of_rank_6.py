"""A right answer names the pad of a six-dimensional tensor, where tfl.pad takes at most five, and gives the marked
line. No public report. Fix: `halo = F.pad(windows.flatten(0, 2), (1, 1, 1, 1))`
"""

# expect: converters fails pad | at most 5-d
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


class WindowMixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.mix, self.head = nn.Conv2d(3, 4, 3), nn.Linear(36, 8), nn.Linear(32, 5)

    def forward(self, image):
        x = self.stem(F.pad(image, (1, 1, 1, 1))).relu()
        windows = x.view(2, 4, 2, 4, 2, 4).permute(0, 2, 4, 1, 3, 5)
        halo = F.pad(windows, (1, 1, 1, 1))  # GUILTY
        x = self.mix(halo.reshape(2, 4, 4, 36)).tanh()
        return self.head(x.flatten(2).mean(1))


def main():
    model, image = WindowMixer().eval(), torch.randn(2, 3, 8, 8)
    model(image)
    litert_torch.convert(model, sample_kwargs={"image": image})(image=image.numpy())


if __name__ == "__main__":
    main()
