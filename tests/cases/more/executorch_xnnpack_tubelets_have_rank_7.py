"""A right answer names the permute of a rank 7 tensor, which is delegated although XNNPACK cannot define such a
tensor at load, and gives the marked line. No public report. Fix: `tubes = x.reshape(8, 2, 2, 4, 2, 4).permute(2, 4,
0, 1, 3, 5).reshape(1, 4, 256)`
"""

# expect: converters fails permute, transpose | xnn_status_unsupported_parameter, failed to define tensor
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class VideoEmbedding(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.embed = nn.Conv2d(3, 8, 3, padding=1), nn.Linear(256, 16)
        self.tokens, self.head = nn.Linear(4, 4), nn.Linear(16, 5)

    def forward(self, frames):
        x = F.gelu(self.stem(frames))
        x = x.permute(1, 0, 2, 3)
        tubes = x.reshape(1, 8, 2, 2, 4, 2, 4).permute(0, 3, 5, 1, 2, 4, 6).reshape(1, 4, 256)  # GUILTY
        x = self.embed(tubes).relu()
        x = x + self.tokens(x.permute(0, 2, 1)).permute(0, 2, 1)
        return self.head(x.mean(1))


def main():
    model, frames = VideoEmbedding().eval(), torch.randn(2, 3, 8, 8)
    model(frames)
    edge = to_edge_transform_and_lower(torch.export.export(model, (frames,)), partitioner=[XnnpackPartitioner()])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "video.pte"
        path.write_bytes(edge.to_executorch().buffer)
        program = Runtime.get().load_program(path)
        program.load_method("forward").execute([frames])


main()
