"""Nothing is wrong: the keys and values go in and out as a nested pair, and grow along a dynamic axis.

Model-labelled.
"""

# expect: torch healthy
import torch
import onnxruntime
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv, self.out = nn.LayerNorm(8), nn.Linear(8, 24), nn.Linear(8, 20)

    def forward(self, token, cache):
        q, k, v = self.qkv(self.norm(token)).chunk(3, -1)
        keys, values = torch.cat([cache[0], k], 1), torch.cat([cache[1], v], 1)
        weights = (q @ keys.transpose(1, 2) * 8**-0.5).softmax(-1)
        return self.out(token + weights @ values), (keys, values)


torch.manual_seed(0)
model = Decoder().eval()
past = torch.export.Dim("past", min=2, max=32)
cache = (torch.randn(1, 3, 8), torch.randn(1, 3, 8))
example = (torch.randn(1, 1, 8), cache)
torch.onnx.export(
    model,
    example,
    "decoder.onnx",
    input_names=["token", "keys", "values"],
    dynamo=True,
    dynamic_shapes=(None, ({1: past}, {1: past})),
)
session = onnxruntime.InferenceSession("decoder.onnx")
requests = [(torch.randn(1, 1, 8),) for _ in range(4)]
for inputs in requests:
    result = session.run(None, {"token": inputs[0].numpy(), "keys": cache[0].numpy(), "values": cache[1].numpy()})
    expected = model(*inputs, cache)
    print("RESULT", abs(result[0] - expected[0].detach().numpy()).max())
    cache = (torch.from_numpy(result[1]), torch.from_numpy(result[2]))
