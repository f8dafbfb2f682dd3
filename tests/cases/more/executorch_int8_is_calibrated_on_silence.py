"""A right answer says that the observers saw only zeros, so the int8 ranges clip every real input. The model is
healthy; the marked set-up line is wrong. Fix: run the prepared model on real readings before converting it.
"""

# expect: converters differs quantiz, quantis, int8 | calibrat, range, saturat, clip
# miss: The line that calibrates is not known.
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e


class Gesture(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU())
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        return self.head(self.body(x))


torch.manual_seed(0)
model = Gesture().eval()
x = torch.randn(4, 12) * 3
model(x)
quantizer = xnnpack_quantizer.XNNPACKQuantizer().set_global(xnnpack_quantizer.get_symmetric_quantization_config())
prepared = prepare_pt2e(torch.export.export(model, (x,)).module(), quantizer)
prepared(torch.zeros_like(x))  # GUILTY
exported = torch.export.export(convert_pt2e(prepared), (x,))
with open("model.pte", "wb") as file:
    file.write(to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()]).to_executorch().buffer)
program = Runtime.get().load_program("model.pte")
method = program.load_method("forward")
result = method.execute([x])[0]
print(result.shape)
