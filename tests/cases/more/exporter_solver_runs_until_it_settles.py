"""A right answer says that the marked loop's condition depends on the data, so it cannot be captured. Only the author
can mend it, by choosing a fixed number of rounds or by rewriting it with torch.while_loop.
"""

# expect: torch fails data-dependent, data dependent, guard
import torch
import onnxruntime
from torch import nn


class Equilibrium(nn.Module):
    def __init__(self):
        super().__init__()
        self.inject, self.cell, self.out = nn.Linear(6, 12), nn.Linear(12, 12), nn.Linear(12, 2)

    def forward(self, x):
        drive = self.inject(x)
        before, state = torch.zeros_like(drive), drive.tanh()
        while (state - before).abs().max() > 1e-4:  # GUILTY
            before, state = state, torch.tanh(0.5 * self.cell(state) + drive)
        return self.out(state)


torch.manual_seed(0)
model = Equilibrium().eval()
x = torch.randn(3, 6)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"])
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
