"""A right answer says that the runtime has no kernel for erfinv when it loads the method, and gives the marked line."""

# expect: converters fails erfinv | missing, not found
import torch
from torch import nn

# isort: split
from executorch.exir import EdgeCompileConfig, to_edge
from executorch.runtime import Runtime

torch.manual_seed(0)


class Gaussianise(nn.Module):
    def forward(self, x):
        uniform = x.sigmoid() * 2 - 1
        normal = uniform.erfinv()  # GUILTY
        return normal * 1.414


exported = torch.export.export(nn.Sequential(nn.Linear(4, 4), Gaussianise()).eval(), (torch.randn(2, 4),))
program = to_edge(exported, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()
with open("gaussianise.pte", "wb") as file:
    program.write_to_file(file)
Runtime.get().load_program("gaussianise.pte").load_method("forward")
