"""A right answer names the view of bytes as another dtype, for which the runtime has no kernel, and gives the
marked line. No public report. Fix: `samples = packet.to(torch.int8)`
"""

# expect: converters fails view_copy, view | not found, missing operator, 0x:14, 0x14
import tempfile
from pathlib import Path

import torch
from torch import nn

# isort: split
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class PacketClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.head = nn.Conv1d(2, 6, 3), nn.Linear(6, 3)

    def forward(self, packet):
        samples = packet.view(torch.int8)  # GUILTY
        iq = samples.float().view(1, -1, 2).transpose(1, 2) / 128
        iq = iq - iq.mean(-1, keepdim=True)
        x = self.conv(iq).relu().amax(-1)
        return self.head(x.view(-1, 6)).softmax(-1)


model, packet = PacketClassifier().eval(), torch.randint(0, 256, (32,), dtype=torch.uint8)
model(packet)
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "packet.pte"
    with path.open("wb") as file:
        to_edge_transform_and_lower(torch.export.export(model, (packet,))).to_executorch().write_to_file(file)
    method = Runtime.get().load_program(path).load_method("forward")
    print(method.execute([packet]))
