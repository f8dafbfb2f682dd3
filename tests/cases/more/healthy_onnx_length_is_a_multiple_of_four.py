"""Nothing is wrong: the length is declared as a multiple of four within limits, and the model is right at every such
length.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
from torch import nn


class Heartbeat(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.down = nn.Conv1d(3, 6, 3, padding=1), nn.Conv1d(6, 12, 4, 4)
        self.up, self.out = nn.ConvTranspose1d(12, 6, 4, 4), nn.Conv1d(12, 2, 1)

    def forward(self, leads):
        skip = self.stem(leads).relu()
        x = self.down(skip).relu()
        x = x * x.mean(-1, keepdim=True).sigmoid()
        return self.out(torch.cat([skip, self.up(x)], 1)).log_softmax(1)


torch.manual_seed(0)
model = Heartbeat().eval()
quarters = torch.export.Dim("quarters", min=2, max=16)
example = (torch.randn(2, 3, 16),)
torch.onnx.export(
    model, example, "heartbeat.onnx", input_names=["leads"], dynamo=True, dynamic_shapes=({2: 4 * quarters},)
)
session = onnxruntime.InferenceSession("heartbeat.onnx")
requests = [(torch.randn(2, 3, length),) for length in (8, 16, 36, 64)]
for inputs in requests:
    result = session.run(None, {"leads": inputs[0].numpy()})[0]
    print("RESULT", result.shape)
