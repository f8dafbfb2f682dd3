"""A right answer says that src_len and tgt_len were tied to each other though the export succeeded, and gives the
marked line, which adds the memory where it meant the queries.
"""

# expect: torch warns src_len | tgt_len
import torch
from torch import nn

torch.manual_seed(0)


class CrossAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query = nn.Linear(8, 8)

    def attend(self, target, memory):
        scores = self.query(target) @ memory.transpose(1, 2)
        return scores.softmax(-1) @ memory

    def forward(self, target, memory):
        context = self.attend(target, memory)
        return context + memory  # GUILTY


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.cross = CrossAttention()
        self.norm = nn.LayerNorm(8)

    def forward(self, target, memory):
        return self.norm(self.cross(target, memory=memory))


def main():
    program = torch.onnx.export(
        Translator().eval(),
        kwargs={"target": torch.randn(1, 5, 8), "memory": torch.randn(1, 5, 8)},
        dynamic_shapes={"target": {1: "tgt_len"}, "memory": {1: "src_len"}},
    )
    program.save("translator.onnx")
    print([str(value.shape) for value in program.model.graph.inputs])


if __name__ == "__main__":
    main()
