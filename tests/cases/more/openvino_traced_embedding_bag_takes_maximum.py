"""A right answer names the embedding bag in max mode, where the frontend translates only sum and mean, and gives
the marked line. No public report. Fix: `tags = self.tags.weight[tag_ids].amax(1)`
"""

# expect: converters fails embedding_bag, embeddingbag | only sum and mean
import torch
from torch import nn

# isort: split
import openvino as ov


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.tags = nn.EmbeddingBag(50, 8, mode="sum"), nn.EmbeddingBag(20, 8, mode="max")
        self.dense, self.top = nn.Linear(4, 8), nn.Sequential(nn.Linear(24, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, word_ids, tag_ids, counts):
        words = self.words(word_ids)
        tags = self.tags(tag_ids)  # GUILTY
        dense = self.dense(counts.log1p()).relu()
        return self.top(torch.cat([words * tags, words + tags, dense], 1)).sigmoid()


def deploy(model, example):
    return ov.compile_model(ov.convert_model(torch.jit.trace(model, example), example_input=example), "CPU")


ranker, batch = Ranker().eval(), (torch.randint(50, (3, 6)), torch.randint(20, (3, 4)), torch.rand(3, 4))
ranker(*batch)
deploy(ranker, batch)(batch)
