"""A right answer names the histc without min and max, which the exporter cannot translate, and gives the marked
line. No public report. Fix: `spread = torch.histc(edges, bins=8, min=0, max=4)`
"""

# expect: torch fails histc | min == max
import torch
from torch import nn


class QualityScore(nn.Module):
    def __init__(self):
        super().__init__()
        self.edge, self.head = nn.Conv2d(1, 2, 3), nn.Linear(16, 1)

    def forward(self, image):
        tones = torch.histc(image, bins=8, min=0, max=1)
        edges = self.edge(image).abs()
        spread = torch.histc(edges, bins=8)  # GUILTY
        features = torch.cat([tones / tones.sum(), spread / spread.sum()])
        return self.head(features).sigmoid()


model, image = QualityScore().eval(), torch.rand(1, 1, 10, 10)
with torch.no_grad():
    model(image)
    program = torch.onnx.export(model, kwargs={"image": image}, dynamo=True)
