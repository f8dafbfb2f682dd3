"""A right answer says that the write through a view never reaches the exported graph, at the marked line.

Follows pytorch 80271. Fix: `logits[:, :2] = -20.0`, written on the tensor itself.
"""

# expect: torch differs view, in-place, inplace, fill, copy, alias, mutat
import torch
import onnxruntime
from torch import nn


def forbid_reserved(logits):
    by_token = logits.view(logits.shape[0], logits.shape[1], -1)
    by_token[:, :2] = -20.0  # GUILTY
    return logits


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.out = nn.Conv2d(3, 8, 3, padding=1), nn.Conv2d(8, 6, 1)

    def forward(self, image):
        features = self.stem(image).tanh()
        features[:, :, 0] = 0.0
        logits = forbid_reserved(self.out(features))
        return logits.softmax(1)


torch.manual_seed(0)
model = Tagger().eval()
torch.onnx.export(model, (torch.randn(1, 3, 6, 6),), "tagger.onnx", input_names=["image"], dynamo=False)
image = torch.randn(1, 3, 6, 6)
got = onnxruntime.InferenceSession("tagger.onnx").run(None, {"image": image.numpy()})[0]
print("RESULT", abs(got - model(image).detach().numpy()).max())
