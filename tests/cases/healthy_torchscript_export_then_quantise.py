"""A right answer reports no failure and no warning: the exporter's deprecation notice and the quantiser's general
advice to pre-process do not bear on this model, which quantises and runs.
"""

# expect: torch healthy
import torch
from onnxruntime import InferenceSession
from onnxruntime.quantization import quantize_dynamic
from torch import nn

torch.manual_seed(0)


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 4))

    def forward(self, x):
        return self.layers(x.view(x.size(0), -1))


def main():
    torch.onnx.export(
        Tabular().eval(),
        (torch.randn(2, 4, 4),),
        "float.onnx",
        dynamo=False,
        opset_version=17,
        input_names=["x"],
        dynamic_axes={"x": {0: "rows"}},
    )
    quantize_dynamic("float.onnx", "int8.onnx", reduce_range=True)  # The products saturate on x86 without VNNI.
    assert InferenceSession("int8.onnx").run(None, {"x": torch.randn(7, 4, 4).numpy()})[0].shape == (7, 4)


if __name__ == "__main__":
    main()
