"""A right answer names cross_entropy, whose label_smoothing the exporter drops, and the marked line. From a sweep.

Fix: `0.8 * F.cross_entropy(logits, following, reduction="none") - 0.2 * logits.log_softmax(1).mean(1)` in place of
`F.cross_entropy(logits, following, label_smoothing=0.2, reduction="none")`.

Model-labelled.
"""

# expect: torch differs cross_entropy, crossentropy, smoothing, nll
import torch
import onnxruntime
import torch.nn.functional as F
from torch import nn


class LogScorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.events, self.context, self.next = nn.Embedding(20, 12), nn.Conv1d(12, 12, 3), nn.Conv1d(12, 20, 1)

    def forward(self, events):
        x = self.events(events[:, :-1]).transpose(1, 2)
        x = x + self.context(F.pad(x, (2, 0))).tanh()
        logits, following = self.next(x) * 3, events[:, 1:]
        entropy = -(logits.softmax(1) * logits.log_softmax(1)).sum(1)
        surprise = F.cross_entropy(logits, following, label_smoothing=0.2, reduction="none")  # GUILTY
        return surprise - entropy


torch.manual_seed(0)
model = LogScorer().eval()
example = (torch.randint(0, 20, (2, 10)),)
torch.onnx.export(model, example, "log_scorer.onnx", input_names=["events"], dynamo=True)
session = onnxruntime.InferenceSession("log_scorer.onnx")
result = session.run(None, {"events": example[0].numpy()})[0]
print("RESULT", result.shape)
