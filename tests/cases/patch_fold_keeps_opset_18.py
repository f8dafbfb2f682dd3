"""A right answer names Col2Im (fold), that it cannot be converted to opset 16 so the model stays at 18, and the
marked line.
"""

# expect: torch warns col2im, fold | opset, version, adapter
from pathlib import Path

import torch
from onnx import load
from torch import nn
from torch.nn.functional import fold

torch.manual_seed(0)


class Stitch(nn.Module):
    def assemble(self, patches):
        return fold(patches, output_size=(4, 4), kernel_size=2, stride=2)  # GUILTY

    def forward(self, patches):
        return self.assemble(patches.tanh()).sigmoid()


def main():
    target = Path("stitch.onnx")
    model = nn.Sequential(nn.Conv1d(6, 12, 1), Stitch()).eval()
    torch.onnx.export(model, (torch.randn(1, 6, 4),), target, opset_version=16)
    print("opset", load(target).opset_import[0].version)


if __name__ == "__main__":
    main()
