"""A right answer says that the frontend and passes succeed but the neuralnetwork backend cannot write a convolution
that has both a weight computed from an input and more than one group, and gives the marked line.
"""

# expect: converters fails conv | dynamic weight, groups
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class SiameseTracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3, groups=8))
        self.score = nn.Conv2d(8, 1, 1)

    def forward(self, template, scene):
        kernel = self.backbone(template).reshape(8, 1, 4, 4)
        features = self.backbone(scene)
        response = nn.functional.conv2d(features, kernel, groups=8)  # GUILTY
        return self.score(response.relu()).sigmoid()


model = SiameseTracker().eval()
example = (torch.randn(1, 3, 8, 8), torch.randn(1, 3, 24, 24))
model(*example)
inputs = [ct.TensorType(shape=image.shape) for image in example]
ct.convert(torch.jit.trace(model, example), inputs=inputs, convert_to="neuralnetwork")
