"""A right answer names index_put_, that its index list (a whole axis and then a tensor) was not converted, and the marked line. From a sweep. Fix: `logits = logits.scatter(1, self.banned.expand(2, 3), -30.0)`"""

# expect: converters fails index_put | sequencemark, not converted, none, unsupported, not supported
import openvino as ov
import torch
import torch.nn.functional as F
from torch import nn


class Suppress(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("banned", torch.tensor([0, 3, 7]))

    def forward(self, logits):
        logits = logits.clone()
        logits[:, self.banned] = -30.0  # GUILTY
        return logits.log_softmax(-1)


class NextToken(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(12, 8)
        self.mix, self.out = nn.Linear(8, 8), nn.Linear(8, 12)
        self.register_buffer("prompt", torch.tensor([0]))
        self.suppress = Suppress()

    def forward(self, tokens):
        x = self.embed(tokens)
        x[self.prompt] = 0.0
        x = x + F.gelu(self.mix(x))
        return self.suppress(self.out(F.layer_norm(x.mean(1), (8,))))


torch.manual_seed(0)
model = NextToken().eval()
inputs = (torch.randint(0, 12, (2, 5)),)
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
result = compiled([x.numpy() for x in inputs])[0]
print(result.shape)
