"""Models whose captured graph is not the model. Each mark has a word that the report must say of its line."""

import io

import torch
from torch import nn

# isort: split
import onnxruntime  # torch must come first, so that its C++ runtime is the one that is loaded.


class Branch(nn.Module):
    def forward(self, x):
        if x.mean() > 0:  # GUILTY branch
            return x * 2
        return x - 1


class Size(nn.Module):
    def forward(self, x):
        assert x.shape[-1] == 4
        rows = int(x.shape[0])  # GUILTY constant
        return x.reshape(rows, 2, 2).sum(-1)


class Total(nn.Module):
    def __init__(self):
        super().__init__()
        self.calls, self.total = 0, torch.zeros(4)

    def forward(self, x):
        self.calls += 1
        self.total = self.total + x.sum(0)  # GUILTY `total`
        return self.total * 2


class Window(nn.Module):
    def forward(self, x):
        if x.shape[0] > 4:  # GUILTY size
            x = x[-4:]
        return x.cumsum(0)


class TwoFaced(nn.Module):
    def forward(self, x):
        x = x.tanh()
        x = x * 2 if torch.onnx.is_in_onnx_export() else x * 3  # GUILTY mul
        return x.sin()


class Clamped(nn.Module):
    def forward(self, x):
        x = x * 2
        x.data[:, 0] = 0  # GUILTY in-place
        return x.sin()


class Loud(nn.Module):
    def forward(self, x):
        if x.abs().max() > 100:  # GUILTY data
            x = x / x.abs().max()
        return x.tanh()


class HealthySoFar(nn.Module):
    def forward(self, x):
        if x.abs().max() > 1000:
            x = x / 1000
        return x.tanh()


class HealthyChecks(nn.Module):
    def forward(self, x):
        assert x.isfinite().all()
        return x / float(x.shape[1])


class HealthyKeywords(nn.Module):
    def forward(self, x, scale=2.0, *, extra=None, parts=None):
        return {"scaled": x * scale, "rest": [extra - parts["second"], parts["first"].long()]}


torch.manual_seed(0)
x = torch.randn(3, 4)
rows = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}, "dynamo": False}
torch.onnx.export(Branch(), (x,), "branch.onnx", dynamo=False)
torch.onnx.export(Size(), (x,), "size.onnx", **rows)
torch.onnx.export(Total(), (x,), "total.onnx", dynamo=False)
torch.onnx.export(Window(), (x,), "window.onnx", dynamic_shapes=({0: "rows"},), verbose=False)
torch.onnx.export(TwoFaced(), (x,), "two_faced.onnx", verbose=False)
torch.jit.trace(Clamped(), x, check_trace=False)
torch.jit.trace(Loud(), x).save("loud.pt")
torch.jit.load("loud.pt")(x * 500)

torch.onnx.export(HealthySoFar(), (x,), "healthy_so_far.onnx", dynamo=False)
torch.onnx.export(HealthyChecks(), (x,), content := io.BytesIO(), **rows)
onnxruntime.InferenceSession(content.getvalue()).run(None, {"x": x.numpy()[:1] * 3})
named = {"parts": {"second": x + 1, "first": x + 2}, "extra": x * 5}
torch.onnx.export(HealthyKeywords(), (x, 3.0), kwargs=named, verbose=False).save("healthy_keywords.onnx")
torch.onnx.export(torch.jit.script(Branch()), (x,), "healthy_scripted.onnx", dynamo=False)
norms = nn.Sequential(nn.Conv2d(3, 8, 3), nn.InstanceNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.GroupNorm(8, 8))
for fill in (torch.ones, torch.zeros):
    torch.onnx.export(norms.eval(), (fill(1, 3, 12, 12),), f"healthy_{fill.__name__}.onnx", dynamo=False)
with open("healthy_opened.onnx", "wb") as file:
    torch.onnx.export(nn.Linear(4, 2), x, file, dynamo=False)
