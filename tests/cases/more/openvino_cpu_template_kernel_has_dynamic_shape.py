"""A right answer names the grouped convolution whose kernel is computed from an input and has a dynamic shape,
which the CPU plug-in cannot compile, and gives the marked line. No public report. Fix: `response = F.conv2d(search,
kernel.reshape(4, 1, 3, 3), groups=4)`
"""

# expect: converters fails conv2d, convolution, groupconvolution | dynamic weights
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone, self.smooth = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 3, padding=1, groups=4)
        self.score, self.box = nn.Conv2d(4, 1, 1), nn.Conv2d(4, 4, 1)

    def forward(self, template, scene):
        kernel = self.backbone(template).relu().transpose(0, 1)
        search = self.smooth(self.backbone(scene).relu())
        response = F.conv2d(search, kernel, groups=4)  # GUILTY
        return self.score(response).sigmoid(), self.box(response).exp()


def main():
    model, example = Tracker().eval(), (torch.randn(1, 3, 5, 5), torch.randn(1, 3, 16, 16))
    with torch.no_grad():
        model(*example)
        converted = ov.convert_model(model, example_input=example)
    request = ov.compile_model(converted, "CPU").create_infer_request()
    request.infer([tensor.numpy() for tensor in example])


if __name__ == "__main__":
    main()
