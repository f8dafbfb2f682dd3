"""A right answer names the bicubic downscaling between two permutes, which the transpose optimiser turns channels-last, a layout in which the cubic Resize kernel can only enlarge, and gives the marked line. No public report. Fix: `grid = F.interpolate(grid, scale_factor=0.5, mode="nearest")`"""

# expect: torch fails resize, upsample_bicubic, interpolate | cubic, scale values
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime


class PatchDecoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(12, 8), nn.LayerNorm(8), nn.Linear(8, 3)

    def forward(self, patches):
        tokens = F.gelu(self.embed(patches))
        grid = tokens.permute(0, 3, 1, 2)
        grid = F.interpolate(grid, scale_factor=0.5, mode="bicubic")  # GUILTY
        tokens = self.norm(grid.permute(0, 2, 3, 1))
        image = self.head(tokens).permute(0, 3, 1, 2)
        image = F.interpolate(image, scale_factor=2, mode="bicubic")
        return image.sigmoid()


torch.manual_seed(0)
model = PatchDecoder().eval()
inputs = (torch.randn(1, 8, 8, 12),)
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=False)
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
session.run(None, {i.name: x.numpy() for i, x in zip(session.get_inputs(), inputs)})
