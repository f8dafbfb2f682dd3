"""A right answer names the cross_entropy with probabilities as its target, exported as a SoftmaxCrossEntropyLoss with float labels that onnxruntime refuses to load, and gives the marked line. No public report. Fix: `soft = -(taught * (logits / 2).log_softmax(1)).sum(1).mean()`"""

# expect: torch fails cross_entropy, softmaxcrossentropyloss | tensor(float), type error, invalid_graph
import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime


class DistillationScore(nn.Module):
    def __init__(self):
        super().__init__()
        self.student = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 5))
        self.teacher = nn.Sequential(nn.Linear(6, 16), nn.GELU(), nn.Linear(16, 5))

    def forward(self, features, labels):
        logits = self.student(features)
        taught = (self.teacher(features) / 2).softmax(1)
        hard = F.cross_entropy(logits, labels)
        soft = F.cross_entropy(logits / 2, taught)  # GUILTY
        return 0.3 * hard + 0.7 * soft


torch.manual_seed(0)
model = DistillationScore().eval()
inputs = (torch.randn(4, 6), torch.randint(5, (4,)))
model(*inputs)
torch.onnx.export(model, inputs, "model.onnx", dynamo=True)
session = onnxruntime.InferenceSession("model.onnx", providers=["CPUExecutionProvider"])
session.run(None, {i.name: x.numpy() for i, x in zip(session.get_inputs(), inputs)})
