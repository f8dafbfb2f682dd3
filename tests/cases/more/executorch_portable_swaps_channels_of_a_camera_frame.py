"""A right answer names the index_select of a channels-last tensor, whose output gets another dim order than the
portable kernel needs, and gives the marked line. No public report. Fix: `rgb = frame.contiguous().index_select(1,
self.order)`
"""

# expect: converters fails index_select | dim order, dim_order
import torch
from torch import nn

# isort: split
from executorch.exir import to_edge
from executorch.runtime import Runtime


class ColourCast(nn.Module):
    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(3, 8), nn.Linear(8, 6)
        self.register_buffer("order", torch.tensor([2, 1, 0]))
        self.register_buffer("classes", torch.tensor([0, 3, 5]))

    def forward(self, frame):
        frame = frame.clamp(0, 1)
        rgb = frame.index_select(1, self.order)  # GUILTY
        tint = rgb.contiguous().sqrt().mean((2, 3))
        logits = self.head(self.hidden(tint).relu())
        return logits.index_select(1, self.classes).softmax(-1)


def main():
    model = ColourCast().eval()
    bgra = torch.rand(1, 8, 8, 4).permute(0, 3, 1, 2)
    model(bgra)
    buffer = to_edge(torch.export.export(model, (bgra,))).to_executorch().buffer
    program = Runtime.get().load_program(buffer)
    program.load_method("forward").execute([bgra])


if __name__ == "__main__":
    main()
