"""A right answer names the layer norm of a float16 tensor with float32 weights, which the Edge verifier rejects,
and gives the marked line. No public report. Fix: `past = self.cache_norm(cache.float())`
"""

# expect: converters fails layer_norm, layernorm | mismatched dtypes
import torch
from torch import nn

# isort: split
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime


class CachedStep(nn.Module):
    def __init__(self):
        super().__init__()
        self.token_norm, self.cache_norm = nn.LayerNorm(16), nn.LayerNorm(16)
        self.query, self.out = nn.Linear(16, 16), nn.Linear(16, 16)

    def forward(self, token, cache):
        query = self.query(self.token_norm(token))
        past = self.cache_norm(cache)  # GUILTY
        past = past.float()
        weights = (query @ past.transpose(1, 2) / 4).softmax(-1)
        return {"token": token + self.out(weights @ past), "weights": weights}


if __name__ == "__main__":
    model, example = CachedStep().eval(), (torch.randn(1, 1, 16), torch.randn(1, 6, 16).half())
    model(*example)
    edge = to_edge_transform_and_lower(torch.export.export(model, example), partitioner=[XnnpackPartitioner()])
    lowered = edge.to_executorch()
    program = Runtime.get().load_program(lowered.buffer)
    program.load_method("forward").execute(example)
