"""Nothing is wrong: dictionaries go in and out, and the TracerWarnings concern a width that never changes.

Model-labelled.
"""

# expect: torch healthy
import math
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.user = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 6))
        self.item = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 6))

    def forward(self, batch):
        if batch["user"].shape[1] != 8:
            raise ValueError("expected eight features")
        user, item = self.user(batch["user"]), self.item(batch["item"])
        score = (user * item).sum(1) / math.sqrt(user.shape[1])
        return {"chance": score.sigmoid(), "user_vector": F.normalize(user, dim=1)}


torch.manual_seed(0)
model = Towers().eval()
example = ({"user": torch.randn(3, 8), "item": torch.randn(3, 8)}, {})
torch.onnx.export(
    model, example, "towers.onnx", input_names=["user", "item"], dynamo=False, dynamic_axes={"user": [0], "item": [0]}
)
session = onnxruntime.InferenceSession("towers.onnx")
requests = [({"user": torch.randn(rows, 8), "item": torch.randn(rows, 8)},) for rows in (1, 3, 10)]
for inputs in requests:
    result = session.run(None, {name: value.numpy() for name, value in inputs[0].items()})
    print("RESULT", [part.shape for part in result])
