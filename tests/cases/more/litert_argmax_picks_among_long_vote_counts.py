"""A right answer names the argmax of int64 counts, a type that tfl.arg_max does not take, and gives the marked
line. No public report. Fix: `winner = votes.float().argmax(-1)`
"""

# expect: converters fails argmax, arg_max | i64, failed to legalize
import torch
from torch import nn

# isort: split
import litert_torch


class Vote(nn.Module):
    def __init__(self):
        super().__init__()
        self.frame, self.bias = nn.Linear(6, 5), nn.Embedding(5, 3)

    def forward(self, frames):
        scores = self.frame(frames).softmax(-1)
        latest = scores[:, -1].argmax(-1)
        votes = (scores > 0.2).sum(1)
        winner = votes.argmax(-1)  # GUILTY
        return (self.bias(winner) + self.bias(latest)).tanh(), winner


model, sample = Vote().eval(), (torch.randn(1, 12, 6),)
model(*sample)
litert_torch.convert(model, sample)(*sample)
