"""A right answer names the product of width and height, which passes 65504 in float16, and the marked line. The example's
boxes are small and agree; the served ones come from a large photo.

Fix: `(width / 64) * (height / 64)` in place of `width * height`, and `scale.sqrt() / 3.5` in place of `scale.sqrt() /
224`.

Model-labelled.
"""

# expect: torch differs mul | overflow, float16, fp16, half, infinit
import torch
import onnx
import onnxruntime
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import nn


def boxes_within(pixels):
    corner = torch.rand(2, 6, 2) * pixels / 2
    return torch.cat([corner, corner + (0.3 + 0.7 * torch.rand(2, 6, 2)) * pixels / 2], -1)


class Layout(nn.Module):
    def __init__(self):
        super().__init__()
        self.shape, self.size, self.out = nn.Linear(1, 8), nn.Conv1d(1, 8, 1), nn.Linear(8, 3)

    def forward(self, boxes):
        left, top, right, bottom = boxes.split(1, -1)
        width, height = right - left, bottom - top
        aspect = self.shape(width / height).tanh()
        area = width * height  # GUILTY
        scale = area.flatten(1).unsqueeze(1)
        size = self.size(scale.sqrt() / 224).transpose(1, 2)
        return self.out(aspect * size)


torch.manual_seed(0)
model = Layout().eval()
example = (boxes_within(120),)
torch.onnx.export(model, example, "layout.onnx", input_names=["boxes"], dynamo=False)
converter = OnnxModel(onnx.load("layout.onnx"))
converter.convert_float_to_float16(keep_io_types=True)
converter.save_model_to_file("layout.half.onnx")
session = onnxruntime.InferenceSession("layout.half.onnx")
requests = [example, (boxes_within(1600),)]
for inputs in requests:
    result = session.run(None, {"boxes": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
