"""A right answer says that coremltools converts fold (col2im) only when the stride is at least the kernel size,
while these patches overlap, and gives the marked line.
"""

# expect: converters fails col2im, fold | stride
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class PatchDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 3 * 4 * 4)

    def forward(self, tokens):
        patches = self.project(tokens).transpose(1, 2)
        image = nn.functional.fold(patches, (8, 8), kernel_size=4, stride=2)  # GUILTY
        return image.sigmoid()


model = nn.Sequential(nn.Linear(8, 8), nn.GELU(), PatchDecoder()).eval()
tokens = torch.randn(1, 9, 8)
model(tokens)
ct.convert(torch.export.export(model, (tokens,)).run_decompositions({}))
