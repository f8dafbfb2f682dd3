"""A right answer names the determinant of a 2x2 matrix, where OpenVINO only does 3x3, and gives the marked line. No
public report. Fix: `area = affine[:, 0, 0] * affine[:, 1, 1] - affine[:, 0, 1] * affine[:, 1, 0]`
"""

# expect: converters fails linalg_det, det | 3x3
import torch
from torch import nn

# isort: split
import openvino as ov


class PoseHead(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.rotation, self.affine = nn.Linear(8, 16), nn.Linear(16, 9), nn.Linear(16, 4)

    def forward(self, features):
        x = self.body(features).relu()
        rotation = self.rotation(x).view(-1, 3, 3)
        handedness = torch.linalg.det(rotation).sign()
        affine = self.affine(x).view(-1, 2, 2)
        area = torch.linalg.det(affine)  # GUILTY
        return rotation * handedness[:, None, None], area.abs().sqrt()


def main():
    model, features = PoseHead().eval(), torch.randn(2, 8)
    model(features)
    converted = ov.convert_model(model, example_input=features, input=[-1, 8])
    ov.compile_model(converted, "CPU")(features)


if __name__ == "__main__":
    main()
