"""A right answer names the dilated convolution with padding="same", exported as auto_pad SAME_UPPER, which the
kernel refuses, and gives the marked line. Follows https://github.com/microsoft/onnxruntime/issues/20582. Fix: `wide
= F.conv2d(x, self.wide.weight, self.wide.bias, padding=2, dilation=2)`
"""

# expect: torch fails conv | dilation not supported, same_upper
import tempfile

import torch
from torch import nn

# isort: split
import onnxruntime as ort


class Context(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.near = nn.Conv2d(3, 16, 3, padding="same"), nn.Conv2d(16, 16, 3, padding="same")
        self.wide, self.norm = nn.Conv2d(16, 16, 3, padding="same", dilation=2), nn.BatchNorm2d(16)
        self.far, self.head = nn.Conv2d(16, 16, 3, padding=4, dilation=4), nn.Conv2d(48, 2, 1)

    def forward(self, image):
        x = self.stem(image).relu()
        near = self.near(x).relu()
        wide = self.wide(x)  # GUILTY
        wide = self.norm(wide).relu()
        far = self.far(x).relu()
        return self.head(torch.cat([near, wide, far], 1)).softmax(1)


def main():
    model, image = Context().eval(), torch.randn(1, 3, 16, 16)
    model(image)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/context.onnx"
        torch.onnx.export(model, (image,), path, dynamo=False, input_names=["image"])
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    session.run(None, {"image": image.numpy()})


if __name__ == "__main__":
    main()
