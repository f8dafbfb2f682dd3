"""A right answer reports no failure and no warning: both named axes stay dynamic, though the model reads its shape
and calls len() on a list, and every run succeeds.
"""

# expect: torch healthy
import numpy as np
import torch
from onnx.checker import check_model
from onnxruntime import InferenceSession
from torch import nn

torch.manual_seed(0)


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.views = nn.ModuleList(nn.Linear(8, 8) for _ in range(2))

    def forward(self, x):
        batch, length, width = x.shape
        assert width == 8
        mixed = sum(view(x) for view in self.views) / len(self.views)
        return mixed.reshape(batch, length, 2, int(width) // 2).softmax(-1).flatten(2)


def main():
    program = torch.onnx.export(
        Heads().eval(), (torch.randn(2, 5, 8),), input_names=["x"], dynamic_axes={"x": {0: "batch", 1: "length"}}
    )
    check_model(program.model_proto, full_check=True)
    session = InferenceSession(program.model_proto.SerializeToString())
    for step in range(60):
        x = np.ones((1 + step % 3, 1 + step % 7, 8), np.float32)
        assert session.run(None, {"x": x})[0].shape == x.shape


if __name__ == "__main__":
    main()
