"""A right answer says that the model converts but the CPU plug-in cannot compile it, as squeeze without a dim leaves
the rank dynamic, and gives the marked line.
"""

# expect: converters fails squeeze | rank
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(8, 3)

    def forward(self, x):
        pooled = self.pool(x)
        features = pooled.squeeze()  # GUILTY
        return self.fc(features)


model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), Classifier()).eval()
images = torch.randn(2, 3, 16, 16)
model(images)
converted = ov.convert_model(model, example_input=images)
ov.compile_model(converted, "CPU")
