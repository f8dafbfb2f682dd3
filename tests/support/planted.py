"""Generates cases: a model of repeated layers, with a bad op at a seeded place.

All layers run the same lines, and only an argument differs. So only the node's module tells the bad layer apart.
"""

import random
from typing import NamedTuple


class Plant(NamedTuple):
    environment: str
    imports: str
    line: str  # An expression of `x` [batch, time, width], which fails only where `self.bad` is true.
    words: str
    conversion: str


EXPORTED = "torch.export.export(model, args)"
TO_ONNX = 'torch.onnx.export(model, args, "model.onnx", dynamo=False)'
IN_DOUBLE = "x.to(torch.float64 if self.bad else torch.float32)"
PLANTS = {
    "coreml": Plant(
        "converters",
        "import coremltools",
        "(x[:, None] * self.slope[:, : 6 if self.bad else 1] + self.offset[:, : 6 if self.bad else 1]).mean(1)",
        "mul, add | compatible subtype",
        "coremltools.convert(torch.jit.trace(model, args), inputs=[coremltools.TensorType(shape=args[0].shape)])",
    ),
    "executorch": Plant(
        "converters",
        "from executorch.exir import EdgeCompileConfig, to_edge\nfrom executorch.runtime import Runtime",
        "(torch.erfinv if self.bad else torch.erf)(x.tanh() * 0.5)",
        "erfinv | kernel",
        f"edge = to_edge({EXPORTED}, compile_config=EdgeCompileConfig(_check_ir_validity=False)).to_executorch()\n"
        'Runtime.get().load_program(edge.buffer).load_method("forward").execute(list(args))',
    ),
    "litert": Plant(
        "converters",
        "import litert_torch",
        "F.conv2d(x[:, None].to(self.kernel.dtype), self.kernel, padding=1)[:, 0].float()",
        "conv | legalize",
        "litert_torch.convert(model, args)",
    ),
    "openvino": Plant(
        "converters",
        "import openvino",
        "x + (x.mean(1).squeeze() if self.bad else x.mean(1).squeeze(0))",
        "squeeze | dynamic rank",
        'openvino.compile_model(openvino.convert_model(model, example_input=args), "CPU")',
    ),
    "tvm": Plant(
        "converters",
        "import tvm\nfrom tvm.relax.frontend.torch import from_exported_program",
        f"F.layer_norm({IN_DOUBLE}, x.shape[2:]).float()",
        "layer_norm | float",
        f'tvm.compile(from_exported_program({EXPORTED}), target="llvm")',
    ),
    "onnxruntime": Plant(
        "torch",
        "import onnxruntime",
        f"{IN_DOUBLE}.tan().float().clamp(-1, 1)",
        "tan | implementation",
        f'{TO_ONNX}\nonnxruntime.InferenceSession("model.onnx")',
    ),
    "torch_onnx": Plant(
        "torch", "", "(torch.erfinv if self.bad else torch.erf)(x.tanh() * 0.5)", "erfinv | support", TO_ONNX
    ),
    "inductor": Plant(
        "torch",
        "",
        "x + F.fractional_max_pool2d(x[:, None], 0 if self.bad else 1, output_size=(1, 1))[:, 0].nan_to_num(0, 0, 0)",
        "fractional_max_pool2d | zero-dimension",
        "torch.compile(model)(*args)",
    ),
}

SCRIPT = '''\
"""A bad op is planted in one of several layers."""
# expect: {environment} fails {words}
# module: layers.{place}
import torch
import torch.nn.functional as F
from torch import nn
{imports}


class Planted(nn.Module):
    def __init__(self, bad):
        super().__init__()
        self.bad = bad
        self.register_buffer("slope", torch.rand(1, 6, 1, 1) + 0.5)
        self.register_buffer("offset", torch.rand(1, 6, 1, 1))
        self.register_buffer("kernel", torch.rand(1, 1, 3, 3).to(torch.float16 if bad else torch.float32))

    def forward(self, x):
        return {line}  # GUILTY


torch.manual_seed(0)
{model}
{conversion}
'''
SMALL = """\
class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        layers = [(nn.Linear(8, 8), Planted(number == {place}), nn.ReLU()) for number in range({layers})]
        self.layers = nn.Sequential(*(nn.Sequential(*each) for each in layers))

    def forward(self, x):
        return self.layers(x)


model, args = Layers().eval(), (torch.randn(1, 5, 8),)"""
WHISPER = """\
import transformers


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        whisper = transformers.WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation="eager")
        self.encoder = whisper.encoder.float()
        for number, layer in enumerate(self.encoder.layers):
            layer.fc2 = nn.Sequential(layer.fc2, Planted(number == {place}))

    def forward(self, features):
        return self.encoder(features)[0]


model, args = Encoder().eval(), (torch.randn(1, 80, 3000),)"""


def planted_script(tool, seed, layers=8, model=SMALL):
    place = random.Random(f"{tool} {seed}").randrange(layers)
    return SCRIPT.format(**PLANTS[tool]._asdict(), place=place, model=model.format(place=place, layers=layers))
