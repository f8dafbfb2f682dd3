"""A right answer says that Relax's concat needs one dtype, while this cat joins float32 boxes and int64 labels, which
torch promotes, and gives the marked line.
"""

# expect: converters fails concat, aten.cat, aten::cat, torch.cat, cat.default | dtype, int64
import torch
from torch import nn

# isort: split
import tvm
from tvm.relax.frontend.torch import from_exported_program

torch.manual_seed(0)


class DetectionHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.box = nn.Linear(8, 4)
        self.classes = nn.Linear(8, 6)

    def forward(self, features):
        cells = features.flatten(2).transpose(1, 2)
        centre, size = self.box(cells).sigmoid().chunk(2, -1)
        boxes = torch.cat([centre - size / 2, centre + size / 2], -1)
        labels = self.classes(cells).argmax(-1, keepdim=True)
        detections = torch.cat([boxes, labels], -1)  # GUILTY
        return detections[0]


model = nn.Sequential(nn.Conv2d(3, 8, 3, stride=2), nn.ReLU(), DetectionHead()).eval()
example = torch.randn(1, 3, 9, 9)
model(example)
compiled = tvm.compile(from_exported_program(torch.export.export(model, (example,))), target="llvm")
tvm.relax.VirtualMachine(compiled, tvm.cpu())["main"](tvm.runtime.tensor(example.numpy()))
