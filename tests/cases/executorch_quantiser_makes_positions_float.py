"""A right answer says that calibration fails because XNNPACKQuantizer turns the integer scalar of an add into a float
tensor, so the embedding that follows gets float indices, and gives the marked line, where the add is.

Modelled on pytorch/executorch#22062.
"""

# expect: converters fails add, embedding | float, indices
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import XNNPACKQuantizer, get_symmetric_quantization_config
from executorch.exir import to_edge_transform_and_lower
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

torch.manual_seed(0)


class FrameEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(10, 16)
        self.position = nn.Embedding(34, 16)
        self.head = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, frames):
        hidden = self.project(frames)
        steps = torch.arange(frames.shape[1])
        place = self.position(steps + 2)  # GUILTY
        return self.head(hidden + place)


model = FrameEncoder().eval()
example = (torch.randn(1, 12, 10),)
model(*example)
quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config())
prepared = prepare_pt2e(torch.export.export(model, example).module(), quantizer)
prepared(*example)
quantised = torch.export.export(convert_pt2e(prepared), example)
to_edge_transform_and_lower(quantised, partitioner=[XnnpackPartitioner()]).to_executorch()
