"""A right answer says that the program lowers and loads but does not run, as the portable convolution kernel takes
only 3-D or 4-D input and this Conv3d gives it 5-D, and gives the marked line.
"""

# expect: converters fails conv | 3-d, 4-d, 5-d, 5d, rank
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime

torch.manual_seed(0)


class ClipClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.spatial = nn.Conv2d(3, 8, 3, padding=1)
        self.temporal = nn.Conv3d(8, 8, (3, 1, 1), padding=(1, 0, 0))
        self.mix = nn.Conv2d(8, 16, 1)
        self.fc = nn.Linear(16, 5)

    def forward(self, frames):
        features = self.spatial(frames).relu()
        clip = features.transpose(0, 1).unsqueeze(0)
        clip = self.temporal(clip)  # GUILTY
        mixed = self.mix(clip.mean(2)).relu()
        return self.fc(mixed.mean((2, 3)))


model = ClipClassifier().eval()
frames = torch.randn(4, 3, 12, 12)
model(frames)
exported = torch.export.export(model, (frames,))
lowered = to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch()
program = Runtime.get().load_program(lowered.buffer)
program.load_method("forward").execute([frames])
