"""A right answer names the group norm of a two-dimensional tensor, for which the CPU plugin has no implementation,
and gives the marked line. No public report. Fix: `h = self.vector_norm(h[..., None])[..., 0]`
"""

# expect: converters fails group_norm, groupnorm | not implemented, cannot fallback
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.map_norm = nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8)
        self.hidden, self.vector_norm, self.out = nn.Linear(8, 16), nn.GroupNorm(4, 16), nn.Linear(16, 3)

    def forward(self, image):
        x = F.silu(self.map_norm(self.conv(image)))
        h = self.hidden(F.adaptive_avg_pool2d(x, 1).flatten(1))
        h = self.vector_norm(h)  # GUILTY
        return self.out(F.silu(h)).softmax(-1)


def main():
    model, image = Classifier().eval(), torch.randn(2, 3, 12, 12)
    model(image)
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder) / "classifier.xml"
        ov.save_model(ov.convert_model(model, example_input=image), xml, compress_to_fp16=False)
        core = ov.Core()
        compiled = core.compile_model(core.read_model(xml), "CPU", {"PERFORMANCE_HINT": "LATENCY"})
        compiled(image.numpy())


if __name__ == "__main__":
    main()
