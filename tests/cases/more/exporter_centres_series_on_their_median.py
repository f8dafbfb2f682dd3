"""A right answer names the median along a dimension, which has no ONNX function, and gives the marked line. No
public report. Fix: `centre = series.sort(dim=1).values[:, 4:5]`
"""

# expect: torch fails median | no onnx function, no decompositions
import torch
from torch import nn


class RobustScaler(nn.Module):
    def forward(self, series):
        centre = series.median(dim=1, keepdim=True).values  # GUILTY
        spread = (series - centre).abs().mean(dim=1, keepdim=True) + 1e-5
        return (series - centre) / spread, centre, spread


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.scaler, self.trend = RobustScaler(), nn.Sequential(nn.Linear(9, 16), nn.GELU(), nn.Linear(16, 4))

    def forward(self, series):
        x, centre, spread = self.scaler(series)
        return self.trend(x.transpose(1, 2)).transpose(1, 2) * spread + centre


model, series = Forecaster().eval(), torch.randn(2, 9, 3)
with torch.no_grad():
    model(series)
    program = torch.export.export(model, (series,))
torch.onnx.export(program, dynamo=True, optimize=False)
