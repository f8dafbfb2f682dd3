"""A right answer names the lookup in a float16 embedding table, whose tfl.embedding_lookup cannot be legalized, and
gives the marked line. No public report. Fix: `words = F.embedding(ids, self.words.weight.float())`
"""

# expect: converters fails embedding | legalize, f16
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import litert_torch


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.segments = nn.Embedding(100, 16).half(), nn.Embedding(2, 16)
        self.norm, self.up, self.down = nn.LayerNorm(16), nn.Linear(16, 32), nn.Linear(32, 16)
        self.tags = nn.Linear(16, 7)

    def forward(self, ids, segment_ids):
        segments = self.segments(segment_ids)
        words = self.words(ids).float()  # GUILTY
        x = self.norm(words + segments)
        x = x + self.down(F.gelu(self.up(x)))
        return self.tags(x).log_softmax(-1)


tagger = Tagger().eval()
sample = (torch.randint(100, (1, 12), dtype=torch.int32), torch.zeros(1, 12, dtype=torch.int32))
tagger(*sample)
edge = litert_torch.signature("tag", tagger, sample).convert()
edge(*sample, signature_name="tag")
