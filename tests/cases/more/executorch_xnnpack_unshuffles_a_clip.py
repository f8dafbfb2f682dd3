"""A right answer names the pixel_unshuffle of a 5-D clip, which decomposes to a 7-D view and permute that the XNNPACK delegate cannot define when the method loads, and gives the marked line. No public report. Fix: `packed = F.pixel_unshuffle(clip.flatten(0, 1), 2)`"""

# expect: converters fails pixel_unshuffle, pixelunshuffle, permute, view_copy | xnn_status_unsupported_parameter, failed to define tensor, rank
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class ClipClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(12, 8, 3, padding=1), nn.Conv2d(32, 8, 1)
        self.head = nn.Linear(8, 5)

    def forward(self, clip):
        clip = clip * 2 - 1
        packed = F.pixel_unshuffle(clip, 2)  # GUILTY
        x = self.first(packed.reshape(-1, 12, 8, 8)).relu()
        x = F.pixel_unshuffle(x, 2)
        x = self.second(x).relu()
        return self.head(x.mean((2, 3))).softmax(-1)


torch.manual_seed(0)
model = ClipClassifier().eval()
inputs = (torch.rand(1, 3, 3, 16, 16),)
model(*inputs)
exported = torch.export.export(model, inputs)
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute(list(inputs))
