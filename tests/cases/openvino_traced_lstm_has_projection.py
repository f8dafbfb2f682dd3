"""A right answer says that OpenVINO's PyTorch frontend cannot convert an lstm with projections (proj_size), whose
list of weights is longer than it expects, and gives the marked line.
"""

# expect: converters fails lstm | proj_size, projection, weights
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(10, 16)
        self.lstm = nn.LSTM(16, 32, proj_size=8, batch_first=True)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        x = self.embed(x).relu()
        states, _ = self.lstm(x)  # GUILTY
        return self.head(states).log_softmax(-1)


model = Encoder().eval()
example = torch.randn(1, 12, 10)
model(example)
ov.convert_model(model, example_input=example)
