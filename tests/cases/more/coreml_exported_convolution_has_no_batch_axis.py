"""A right answer names the convolution of a map without a batch axis, whose height the converter takes for the
channels, and gives the marked line. No public report. Fix: `prior = self.prior(self.atlas[None]).sigmoid()`
"""

# expect: converters fails conv2d, conv, convolution | c_in / groups
import torch
from torch import nn

# isort: split
import coremltools as ct


class AtlasSegmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(1, 6, 3, padding=1), nn.Conv2d(6, 2, 1)
        self.prior = nn.Conv2d(3, 6, 3, padding=1)
        self.atlas = nn.Parameter(torch.randn(3, 8, 8))

    def forward(self, scan):
        scan = (scan - scan.mean()) * 0.5
        x = self.stem(scan).relu()
        prior = self.prior(self.atlas).sigmoid()  # GUILTY
        logits = self.head(x * prior + x)
        return logits.softmax(1), logits.amax(1)


def to_coreml(model, **inputs):
    model(**inputs)
    program = torch.export.export(model, (), inputs).run_decompositions({})
    return ct.convert(program, skip_model_load=True)


to_coreml(AtlasSegmenter().eval(), scan=torch.randn(2, 1, 8, 8))
