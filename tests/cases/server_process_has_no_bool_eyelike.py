"""A right answer names the EyeLike node, that onnxruntime in the child process has no kernel for it with bool, and
the marked line.

Modelled on microsoft/onnxruntime#24441.
"""

# expect: torch fails eyelike | implementation, kernel, not_implemented
import subprocess
import sys

import torch
from torch import nn

torch.manual_seed(0)

SERVER = "import sys, torch, onnxruntime; onnxruntime.InferenceSession(sys.argv[1])"


class OthersOnly(nn.Module):
    def own_position(self, length):
        return torch.eye(length, dtype=torch.bool)  # GUILTY

    def forward(self, x):
        scores = x @ x.transpose(1, 2)
        scores = scores.masked_fill(self.own_position(x.shape[1]), -1e4)
        return scores.softmax(-1) @ x


def main():
    torch.onnx.export(
        nn.Sequential(nn.Linear(4, 4), OthersOnly()).eval(),
        (torch.randn(1, 5, 4),),
        "separator.onnx",
        dynamo=False,
        input_names=["audio"],
        dynamic_axes={"audio": {1: "frames"}},
    )
    sys.exit(subprocess.run([sys.executable, "-c", SERVER, "separator.onnx"]).returncode)


if __name__ == "__main__":
    main()
