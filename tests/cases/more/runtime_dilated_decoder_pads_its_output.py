"""A right answer names the dilated transposed convolution whose output padding is not below its stride, which the
runtime rejects, and gives the marked line. No public report. Fix: `x = F.pad(F.conv_transpose2d(x,
self.widen.weight, dilation=2), (0, 1, 0, 1))`
"""

# expect: torch fails conv_transpose2d, convtranspose, convolution | computed output shape, output_padding
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime as ort


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(4, 4, 3, stride=2, padding=1, output_padding=1)
        self.widen = nn.ConvTranspose2d(4, 4, 3, dilation=2, output_padding=1)
        self.norm, self.out = nn.BatchNorm2d(4), nn.Conv2d(4, 1, 1)

    def forward(self, code):
        x = self.norm(self.up(code * 0.5)).relu()
        x = self.widen(x)  # GUILTY
        x = F.elu(x)
        x = x * x.mean((2, 3), keepdim=True).sigmoid()
        return self.out(x).tanh()


def serve(path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = path + ".optimised.onnx"
    ort.InferenceSession(path, options)
    return ort.InferenceSession(options.optimized_model_filepath)


model, code = Decoder().eval(), torch.randn(1, 4, 4, 4)
model(code)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(model, (code,), f"{folder}/decoder.onnx", input_names=["code"], external_data=False)
    serve(f"{folder}/decoder.onnx").run(None, {"code": code.numpy()})
