"""A script for each converter that converts ResNet-18, as a user's would."""

from tests.integrations.test_torch import RESNET

_MODEL = """
import collections
for layer in model.modules():
    if isinstance(layer, nn.BatchNorm2d):
        layer.running_var.uniform_(0.1, 1), layer.running_mean.normal_(0, 0.1)
# ExecuTorch cannot fuse a weight whose name begins with a digit, as those of a bare Sequential do.
model = nn.Sequential(collections.OrderedDict(resnet=model)).eval()
args = (torch.randn_like(example),)
"""
WAYS = {
    "onnx": 'program = torch.onnx.export(model, args, "resnet.onnx", verbose=False)',
    "onnx_torchscript": 'torch.onnx.export(model, args, "resnet.onnx", dynamo=False)',
    "trace": 'torch.jit.trace(model, args).save("resnet.pt")',
    "openvino": """
import openvino
openvino.compile_model(openvino.convert_model(model, example_input=args), "CPU")(args)
""",
    "executorch": """
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower
to_edge_transform_and_lower(torch.export.export(model, args), partitioner=[XnnpackPartitioner()]).to_executorch()
""",
    "litert": """
import litert_torch
litert_torch.convert(model, args).export("resnet.tflite")
""",
    "tvm": """
import tvm
from tvm.relax.frontend.torch import from_exported_program
tvm.compile(from_exported_program(torch.export.export(model, args)), target="llvm")
""",
    "compile": """
with torch.no_grad():
    torch.compile(model)(*args)
""",
    "aoti": 'torch._inductor.aoti_compile_and_package(torch.export.export(model, args), package_path="resnet.pt2")',
}


def script_for(way):
    return f"{RESNET}{_MODEL}{WAYS[way]}\n"
