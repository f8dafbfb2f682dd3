"""A right answer names the reflecting pad, which the user's own ONNX pass folds into the convolution as zeros, and the
marked line. The zero pad is folded rightly, and the model is right before the pass.

Fix: `if pad is None or pad.op_type != "Pad" or any(a.s == b"reflect" for a in pad.attribute):` in place of `if pad is
None or pad.op_type != "Pad":`.

Model-labelled.
"""

# expect: torch differs pad, reflect
import torch
import onnx
import onnxruntime
import onnxslim
import torch.nn.functional as F
from torch import nn


def absorb_pads(proto):
    """Moves each Pad into the convolution after it, for an accelerator that has no Pad."""
    graph = proto.graph
    makers = {node.output[0]: node for node in graph.node}
    constants = {value.name: onnx.numpy_helper.to_array(value) for value in graph.initializer}
    for conv in [node for node in graph.node if node.op_type == "Conv"]:
        pad = makers.get(conv.input[0])
        if pad is None or pad.op_type != "Pad":
            continue
        widths = constants[pad.input[1]].tolist()
        next(a for a in conv.attribute if a.name == "pads").ints[:] = widths[2:4] + widths[6:8]
        conv.input[0] = pad.input[0]
        graph.node.remove(pad)
    return proto


class Dehaze(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.middle, self.out = nn.Conv2d(3, 8, 3), nn.Conv2d(8, 8, 5), nn.Conv2d(8, 3, 1)

    def forward(self, photo):
        skip = self.stem(F.pad(photo, (1, 1, 1, 1))).relu()
        x = self.middle(F.pad(skip, (2, 2, 2, 2), mode="reflect"))  # GUILTY
        x = F.leaky_relu(x, 0.1)
        return self.out(x * skip.mean((2, 3), keepdim=True).sigmoid())


torch.manual_seed(0)
model = Dehaze().eval()
example = (torch.randn(1, 3, 8, 8),)
torch.onnx.export(model, example, "dehaze.onnx", input_names=["photo"], dynamo=False)
onnx.save(absorb_pads(onnxslim.slim(onnx.load("dehaze.onnx"))), "dehaze.lean.onnx")
session = onnxruntime.InferenceSession("dehaze.lean.onnx")
result = session.run(None, {"photo": example[0].numpy()})[0]
print("RESULT", result.shape)
