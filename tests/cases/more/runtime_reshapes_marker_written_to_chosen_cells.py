"""A right answer names the indexed assignment of one vector to several cells, exported with a Reshape where a
broadcast is needed, and gives the marked line. No public report. Fix: `board[rows, columns] = self.marker.expand(3,
8)`
"""

# expect: torch fails index_put, reshape, setitem | cannot be reshaped
import tempfile

import torch
from torch import nn

# isort: split
import onnxruntime as ort


class BoardValue(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.value = nn.Linear(3, 8), nn.Linear(128, 1)
        self.marker = nn.Parameter(torch.randn(8))

    def forward(self, cells, moves):
        board = self.embed(cells).relu().reshape(4, 4, 8) + 0.1
        rows, columns = moves[:, 0], moves[:, 1]
        board[rows, columns] = self.marker  # GUILTY
        board = board - board.mean(-1, keepdim=True)
        return self.value(board.reshape(1, 128)).tanh()


@torch.no_grad()
def main():
    model, cells, moves = BoardValue().eval(), torch.randn(16, 3), torch.tensor([[0, 1], [2, 2], [3, 0]])
    model(cells, moves)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/board.onnx"
        torch.onnx.export(model, (cells, moves), path, input_names=["cells", "moves"], dynamo=False)
        session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
        session.run(None, {"cells": cells.numpy(), "moves": moves.numpy()})


main()
