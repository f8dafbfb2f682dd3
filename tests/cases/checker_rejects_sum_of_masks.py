"""A right answer names the Add node, that ONNX does not allow it on bool tensors, and the marked line.

Modelled on baudm/parseq#66.
"""

# expect: torch fails add | bool
import torch
from onnx.checker import check_model
from torch import nn

torch.manual_seed(0)


def ignored(tokens, pad=0, unknown=1):
    padding, unseen = tokens == pad, tokens == unknown
    return padding + unseen  # GUILTY


class BagOfWords(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(20, 4)

    def forward(self, tokens):
        vectors = self.embed(tokens) + 0.5
        return vectors.masked_fill(ignored(tokens)[..., None], 0.0).sum(1)


def main():
    torch.onnx.export(nn.Sequential(BagOfWords(), nn.Linear(4, 2)).eval(), (torch.randint(20, (2, 6)),), "bag.onnx")
    check_model("bag.onnx", full_check=True)


if __name__ == "__main__":
    main()
