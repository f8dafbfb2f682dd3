"""A right answer says that the Edge dialect's verifier rejects the dtypes of abs, which takes complex64 and returns
float32, and gives the marked line.

Modelled on pytorch/executorch#1362.
"""

# expect: converters fails abs | complex, dtype
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

torch.manual_seed(0)


class Magnitude(nn.Module):
    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        magnitude = spectrum.abs()  # GUILTY
        return torch.log(magnitude + 1e-6)


model = nn.Sequential(Magnitude(), nn.Linear(33, 16), nn.ReLU(), nn.Linear(16, 4)).eval()
frames = torch.randn(2, 64)
model(frames)
program = torch.export.export(model, (frames,))
to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch()
