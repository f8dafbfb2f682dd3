"""A right answer names the embedding bag with per-sample weights, for which compile_model asks a dynamic shape for
its static one, and gives the marked line. No public report. Fix: `history = (self.items.weight[item_ids] *
decay.unsqueeze(-1)).sum(1)`
"""

# expect: converters fails embedding_bag, embeddingbag | to_shape, dynamic shape
import tempfile

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import openvino as ov


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.genres, self.items = nn.EmbeddingBag(12, 8, mode="sum"), nn.EmbeddingBag(40, 8, mode="sum")
        self.tower = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 4))

    def forward(self, genre_ids, item_ids, ages):
        taste = self.genres(genre_ids).tanh()
        decay = (-0.1 * ages).exp()
        history = self.items(item_ids, per_sample_weights=decay)  # GUILTY
        return F.normalize(self.tower(torch.cat([taste, history], -1)), dim=-1)


model = Recommender().eval()
batch = {"genre_ids": torch.randint(12, (2, 3)), "item_ids": torch.randint(40, (2, 6)), "ages": torch.rand(2, 6)}
model(**batch)
with tempfile.TemporaryDirectory() as folder:
    ov.save_model(ov.convert_model(model, example_input=batch), f"{folder}/tower.xml", compress_to_fp16=False)
    compiled = ov.Core().compile_model(f"{folder}/tower.xml", "CPU", {"PERFORMANCE_HINT": "LATENCY"})
    compiled([value.numpy() for value in batch.values()])
