"""Converts a model with each of five converters. Each function gives the bytes that the tool would write.

As a program, it converts a small CNN with the tools that are named, and prints a hash for each.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn


def coreml_from(source, **options):
    import coremltools

    converted = coremltools.convert(source, **options)
    weights = b"".join(file.read_bytes() for file in Path(converted.weights_dir).iterdir())
    return converted.get_spec().mlProgram.SerializeToString(deterministic=True) + weights


def coreml_torchscript(model, example):
    import coremltools

    return coreml_from(torch.jit.trace(model, example), inputs=[coremltools.TensorType(shape=example.shape)])


def coreml_exported(model, example):
    return coreml_from(torch.export.export(model, (example,)).run_decompositions({}))


def executorch(model, example):
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = torch.export.export(model, (example,))
    return to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch().buffer


def openvino_from(source, **options):
    import openvino

    converted = openvino.convert_model(source, **options)
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(converted, f"{folder}/model.xml")
        return b"".join(file.read_bytes() for file in sorted(Path(folder).iterdir()))


def openvino_torchscript(model, example):
    return openvino_from(model, example_input=example)


def openvino_exported(model, example):
    return openvino_from(torch.export.export(model, (example,)))


def litert(model, example):
    import litert_torch

    with tempfile.TemporaryDirectory() as folder:
        litert_torch.convert(model, (example,)).export(f"{folder}/model.tflite")
        return Path(folder, "model.tflite").read_bytes()


def tvm_compiled(module):
    import tvm

    return (module.script() + tvm.compile(module, target="llvm").as_text()).encode()


def tvm_exported(model, example):
    from tvm.relax.frontend.torch import from_exported_program

    return tvm_compiled(from_exported_program(torch.export.export(model, (example,))))


class Cnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.head = nn.Linear(8, 4)

    def forward(self, image):
        features = self.stem(image).mean((2, 3))
        return self.head(features).cumsum(1)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        torch.manual_seed(0)
        converted = globals()[name](Cnn().eval(), torch.ones(1, 3, 16, 16))
        print("hash of", name, hashlib.sha256(converted).hexdigest())
