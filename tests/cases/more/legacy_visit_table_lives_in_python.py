"""A right answer says that the marked line leaves the graph for a Python dictionary, so the trace keeps the rows of
the example's shops for every input. Only the author can mend it, by moving the lookup into tensors or out of the
model.
"""

# expect: torch differs tolist, constant, trace, python
import torch
import onnxruntime
from torch import nn


class Demand(nn.Module):
    def __init__(self):
        super().__init__()
        self.rows = {1007: 1, 2210: 2, 3054: 3, 4471: 4}
        self.shop, self.history, self.head = nn.Embedding(5, 8), nn.Linear(4, 8), nn.Linear(8, 2)

    def forward(self, x):
        rows = torch.tensor([self.rows.get(int(code), 0) for code in x[:, 0].tolist()])  # GUILTY
        return self.head((self.shop(rows) + self.history(x[:, 1:])).relu())


torch.manual_seed(0)
model = Demand().eval()
x = torch.cat([torch.tensor([[1007.0], [2210.0]]), torch.randn(2, 4)], 1)
model(x)
torch.onnx.export(model, (x,), "model.onnx", input_names=["x"], dynamo=False)
x = torch.cat([torch.tensor([[4471.0], [3054.0]]), torch.randn(2, 4)], 1)
session = onnxruntime.InferenceSession("model.onnx")
result = session.run(None, {"x": x.numpy()})[0]
print(result.shape)
