"""A right answer names the diagonal, exported as ops in which the ONNX frontend takes the shape of something that
is already a shape, and gives the marked line. No public report. Fix: `neighbours = similarity.flatten(1)[:, 1::7]`
"""

# expect: converters fails diagonal, shape | shape_of expects a tensor
import tempfile

import torch
from torch import nn

# isort: split
import onnx
import tvm
from tvm.relax.frontend.onnx import from_onnx


class ShotBoundary(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Linear(10, 8), nn.Linear(5, 5)

    def forward(self, frames):
        x = self.embed(frames).tanh()
        x = x / (x * x).sum(-1, keepdim=True).sqrt()
        similarity = x @ x.transpose(1, 2)
        neighbours = similarity.diagonal(1, -2, -1)  # GUILTY
        return self.head(1 - neighbours).sigmoid()


def main():
    model, frames = ShotBoundary().eval(), torch.randn(2, 6, 10)
    model(frames)
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(model, (frames,), f"{folder}/shots.onnx", input_names=["frames"], dynamo=False)
        module = from_onnx(onnx.load(f"{folder}/shots.onnx"), shape_dict={"frames": [2, 6, 10]})
    tvm.compile(module, target="llvm")


if __name__ == "__main__":
    main()
