"""A right answer names the embedding bag with a padding_idx, which the TorchScript exporter refuses, and gives the
marked line. No public report. Fix: `tags = F.embedding(tags, self.tags.weight).sum(1) / (tags != 0).sum(1,
keepdim=True)`
"""

# expect: torch fails embedding_bag, embeddingbag | padding_idx
import tempfile

import torch
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.tags = nn.EmbeddingBag(30, 8), nn.EmbeddingBag(12, 8, padding_idx=0)
        self.hidden, self.out = nn.Linear(16, 8), nn.Linear(8, 1)

    def forward(self, batch):
        words, tags = batch["words"].clamp(max=29), batch["tags"]
        words = self.words(words)
        tags = self.tags(tags)  # GUILTY
        x = self.hidden(torch.cat([words, tags], 1)).relu()
        return (self.out(x) + (words * tags).sum(1, keepdim=True)).sigmoid()


model = Recommender().eval()
batch = {"words": torch.randint(0, 30, (2, 5)), "tags": torch.tensor([[3, 7, 0], [1, 0, 0]])}
model(batch)
with tempfile.TemporaryDirectory() as folder:
    torch.onnx.export(model, (batch, {}), f"{folder}/recommender.onnx", opset_version=17, dynamo=False)
