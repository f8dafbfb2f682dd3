"""A right answer names the logical xor of two masks, which cannot be written to the flatbuffer, and gives the
marked line. No public report. Fix: `changed = (was | now) & ~(was & now)`
"""

# expect: converters fails logical_xor, xor, not_equal | failed to export flatbuffer
import tempfile

import torch
from torch import nn

# isort: split
import litert_torch


class ChangeDetector(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.score = nn.Conv2d(3, 4, 3, padding=1), nn.Conv2d(4, 1, 1)

    def forward(self, before, after):
        was = self.score(self.conv(before).relu()) > 0
        now = self.score(self.conv(after).relu()) > 0
        stable = torch.logical_and(was, now)
        changed = torch.logical_xor(was, now)  # GUILTY
        return changed.float().mean((2, 3)), stable.float().mean((2, 3))


def main():
    model = ChangeDetector().eval()
    pair = {"before": torch.randn(1, 3, 8, 8), "after": torch.randn(1, 3, 8, 8)}
    model(**pair)
    with tempfile.TemporaryDirectory() as folder:
        litert_torch.convert(model, sample_kwargs=pair).export(f"{folder}/change.tflite")


if __name__ == "__main__":
    main()
