"""A right answer says that the model converts and compiles but fails on a larger image, as tracing made the grid's
side a constant and the reshape no longer fits its input, and gives the marked line.
"""

# expect: converters fails reshape, view, unflatten | conflict, pattern, mismatch
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class PatchSegmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 16, 4, stride=4)
        self.norm = nn.LayerNorm(16)
        self.mlp = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        self.classify = nn.Conv2d(16, 2, 1)

    def forward(self, image):
        patches = self.patches(image)
        tokens = patches.reshape(patches.shape[0], 16, -1).transpose(1, 2)
        tokens = tokens + self.mlp(self.norm(tokens))
        batch, count, width = tokens.shape
        grid = tokens.reshape(batch, int(count**0.5), int(count**0.5), width)  # GUILTY
        return self.classify(grid.permute(0, 3, 1, 2))


model = PatchSegmenter().eval()
small, large = torch.randn(1, 3, 16, 16), torch.randn(1, 3, 24, 24)
model(small)
model(large)
compiled = ov.compile_model(ov.convert_model(model, example_input=small), "CPU")
compiled(small)
compiled(large)
