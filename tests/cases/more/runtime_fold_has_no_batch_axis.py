"""A right answer names the fold of an unbatched input, exported as a Col2Im that needs rank 3, and gives the marked
line. No public report. Fix: `image = F.fold(cleaned[None], (8, 8), 2, stride=2)[0]`
"""

# expect: torch fails col2im, fold | rank 3
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn

# isort: split
import onnxruntime as ort


class PatchDenoiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.analyse, self.rebuild = nn.Linear(12, 24), nn.Linear(24, 12)

    def forward(self, noisy):
        patches = F.unfold(noisy[None], 2, stride=2)
        energy = F.fold(patches * patches, (8, 8), 2, stride=2)[0]
        cleaned = self.rebuild(self.analyse(patches[0].t()).relu()).t()
        image = F.fold(cleaned, (8, 8), 2, stride=2)  # GUILTY
        return noisy - image * energy.sigmoid()


if __name__ == "__main__":
    model, noisy = PatchDenoiser().eval(), torch.randn(3, 8, 8)
    model(noisy)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "denoiser.onnx"
        torch.onnx.export(model, (noisy,), dynamo=True).save(path)
        ort.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, {"noisy": noisy.numpy()})
