"""A right answer says that OpenVINO has no conversion rule for aten::_conj, of which the failure of ComplexTypeMark
is only a consequence, and gives the marked line.
"""

# expect: converters fails conj | conversion rule, unsupported, not supported, complex
import torch
from torch import nn

# isort: split
import openvino as ov

torch.manual_seed(0)


class Correlator(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU())
        self.head = nn.Conv2d(4, 1, 1)

    def forward(self, search, template):
        scene = torch.fft.rfft2(self.features(search))
        target = torch.fft.rfft2(self.features(template))
        cross = scene * target.conj()  # GUILTY
        response = torch.fft.irfft2(cross, s=(16, 16))
        return self.head(response).sigmoid()


model = Correlator().eval()
example = (torch.randn(1, 3, 16, 16), torch.randn(1, 3, 16, 16))
model(*example)
ov.convert_model(model, example_input=example)
