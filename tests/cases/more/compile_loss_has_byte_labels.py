"""A right answer names the nll_loss with uint8 labels, which eager torch accepts and the gather of its
decomposition does not, and gives the marked line. No public report. Fix: `coarse =
F.nll_loss(self.coarse(x).log_softmax(-1), batch["group"].long())`
"""

# expect: torch fails nll_loss, gather | uint8, expected dtype int32/int64
import torch
import torch.nn.functional as F
from torch import nn


class TwoLevel(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.LayerNorm(16))
        self.fine, self.coarse = nn.Linear(16, 12), nn.Linear(16, 3)

    def forward(self, batch):
        x = self.body(batch["features"])
        fine = F.nll_loss(self.fine(x).log_softmax(-1), batch["label"])
        coarse = F.nll_loss(self.coarse(x).log_softmax(-1), batch["group"])  # GUILTY
        return fine + 0.3 * coarse


labels = torch.randint(12, (8,))
model, batch = TwoLevel(), {"features": torch.randn(8, 10), "label": labels, "group": (labels // 4).byte()}
model(batch).backward()
torch.compile(model, fullgraph=True)(batch).backward()
