"""A right answer names the dilated conv2d whose weight is computed from an input, and gives the marked line.
Follows https://github.com/onnx/onnx-coreml/issues/462. Fix: `wide = F.conv2d(search, kernel, padding=1)`
"""

# expect: converters fails conv | dynamic weights, dilations
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import coremltools as ct


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 4, 3, padding=2, dilation=2), nn.BatchNorm2d(4), nn.ReLU())
        self.to_kernel, self.score = nn.Linear(4, 72), nn.Conv2d(4, 1, 1)

    def forward(self, frame, template):
        search = self.backbone(frame)
        kernel = self.to_kernel(self.backbone(template).mean((2, 3))).view(2, 4, 3, 3)
        near = F.conv2d(search, kernel, padding=1)
        wide = F.conv2d(search, kernel, padding=2, dilation=2)  # GUILTY
        return self.score(torch.cat([near, wide], 1)).sigmoid()


model = Tracker().eval()
feeds = {"frame": torch.randn(1, 3, 16, 16), "template": torch.randn(1, 3, 8, 8)}
with torch.no_grad():
    model(**feeds)
    program = torch.export.export(model, (), feeds).run_decompositions({})
ct.convert(program, minimum_deployment_target=ct.target.iOS17)
