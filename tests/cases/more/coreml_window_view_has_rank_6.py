"""A right answer says that the view (a reshape) makes a rank 6 tensor, while Core ML allows rank 5 at most, and
gives the marked line.
"""

# expect: converters fails reshape, view | rank
import torch
from torch import nn

# isort: split
import coremltools as ct

torch.manual_seed(0)


class WindowPool(nn.Module):
    def forward(self, x):
        x = x.relu()
        windows = x.view(1, 8, 4, 4, 4, 4)  # GUILTY
        return windows.amax((3, 5)).reshape(1, -1)


model = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), WindowPool(), nn.Linear(128, 10)).eval()
image = torch.randn(1, 3, 16, 16)
model(image)
ct.convert(torch.jit.trace(model, image), inputs=[ct.TensorType(shape=image.shape)])
