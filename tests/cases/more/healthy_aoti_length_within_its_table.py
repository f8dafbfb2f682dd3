"""Nothing is wrong: the length is limited to the 24 rows of the position table, and the package is right from the lower
limit to the upper.

Model-labelled.
"""

# expect: torch healthy
import torch
from torch import nn


class Spelling(nn.Module):
    def __init__(self):
        super().__init__()
        self.letters, self.places = nn.Embedding(30, 12), nn.Embedding(24, 12)
        self.context, self.norm, self.out = nn.Conv1d(12, 12, 3, padding=1), nn.LayerNorm(12), nn.Linear(12, 30)

    def forward(self, ids):
        if ids.shape[1] > 24:
            ids = ids[:, :24]
        x = self.letters(ids) + self.places(torch.arange(ids.shape[1]))
        x = x + self.context(x.transpose(1, 2)).relu().transpose(1, 2)
        return self.out(self.norm(x)).log_softmax(-1)


torch.manual_seed(0)
model = Spelling().eval()
example = (torch.randint(0, 30, (2, 7)),)
model.requires_grad_(False)
exported = torch.export.export(model, example, dynamic_shapes=({1: torch.export.Dim("length", min=3, max=24)},))
package = torch._inductor.aoti_compile_and_package(exported, package_path="spelling.pt2")
runner = torch._inductor.aoti_load_package(package)
requests = [(torch.randint(0, 30, (2, length)),) for length in (3, 7, 24)]
for inputs in requests:
    result = runner(*inputs)
    print("RESULT", result.shape)
