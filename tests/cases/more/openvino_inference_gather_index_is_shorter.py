"""A right answer names the gather whose index is one step shorter than its data, which torch allows but GatherElements refuses at inference, and gives the marked line. No public report. Fix: `following = scores.gather(2, tokens.roll(-1, 1)[:, :, None])[:, :-1]`"""

# expect: converters fails gather, gatherelements | not consistent, equal or intersecting
import torch
from torch import nn

# isort: split
import openvino as ov


class Reranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.mix, self.head = nn.Embedding(20, 8), nn.Linear(8, 8), nn.Linear(8, 20)

    def forward(self, tokens):
        hidden = self.embed(tokens)
        hidden = hidden + self.mix(hidden).tanh()
        scores = self.head(hidden).log_softmax(-1)
        copied = hidden.gather(2, (tokens % 8)[:, :, None])
        following = scores.gather(2, tokens[:, 1:, None])  # GUILTY
        return following.mean((1, 2)) - 0.1 * copied.mean((1, 2))


torch.manual_seed(0)
model = Reranker().eval()
inputs = (torch.randint(20, (2, 7)),)
model(*inputs)
converted = ov.convert_model(model, example_input=inputs)
compiled = ov.compile_model(converted, "CPU")
compiled([x.numpy() for x in inputs])
