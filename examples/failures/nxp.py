"""NXP's converter in ExecuTorch 0.7 cannot convert GELU."""

import torch
from executorch.backends.nxp.backend.edge_program_converter import EdgeProgramToIRConverter
from executorch.exir import to_edge


class Block(torch.nn.Conv2d):
    def forward(self, x):
        return torch.nn.functional.gelu(super().forward(x))


program = torch.export.export(Block(3, 8, 3).eval(), (torch.ones(1, 3, 8, 8),))
EdgeProgramToIRConverter().convert_program(to_edge(program).exported_program())
