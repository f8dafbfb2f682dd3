"""A right answer names the narrow whose start is a tensor, which leaves an unbacked symbol that Dynamo cannot
place, and gives the marked line. No public report. Fix: `window = x.index_select(1, start + torch.arange(3))`
"""

# expect: torch fails narrow | unbacked
# miss: A failure of the capture has its line, but no node that would name the op.
import torch
from torch import nn


class WindowReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, frames, bounds):
        start = bounds[1]
        x = self.embed(frames).relu()
        summary = x.narrow(1, 0, 2).mean(1, keepdim=True)
        window = x.narrow(1, start, 3)  # GUILTY
        weights = (window * summary).sum(-1, keepdim=True).softmax(1)
        return self.out((weights * window).sum(1))


model, frames, bounds = WindowReader().eval(), torch.randn(2, 10, 4), torch.tensor([0, 4, 7])
with torch.no_grad():
    model(frames, bounds)
    torch.compile(model, fullgraph=True)(frames, bounds=bounds)
