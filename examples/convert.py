"""Converts an ONNX model into a NumPy function, using the two drop-in APIs.

python examples/convert.py MODEL.onnx
python examples/convert.py light:resnet50     # or light:bvlc_alexnet: graphs that the onnx package ships
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy_ops import OPERATORS, Attributes, Kernel, UnsupportedAttribute
from onnx import helper, numpy_helper

import otel_diag
from otel_diag import diagnose_call, diagnose_step, infra, logger
from otel_diag.logger import BasicLoggingContext, Code, NodeLoggingContext, loggingContext

LIGHT_MODELS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
CONVERT_NODE = infra.Rule("ONP001", "convert-node", "A node is converted to NumPy.")
context = infra.DiagnosticContext("onnx-to-numpy", "1.0")
failure_links: list[str] = []

Tensor = onnx.ValueInfoProto | onnx.TensorProto | None


@dataclass
class Converted:
    constants: dict[str, np.ndarray]
    layers: list[tuple[Kernel, list[str], str]]
    outputs: list[str]

    def __call__(self, **inputs: np.ndarray) -> list[np.ndarray]:
        values = self.constants | inputs
        for kernel, arguments, result in self.layers:
            values[result] = kernel(*(values[name] if name else None for name in arguments))
        return [values[name] for name in self.outputs]


def parse(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except OSError as error:
        logger.e(Code.INVALID_INPUT, f"cannot read {path}: {error.strerror or error}")
    except (DecodeError, onnx.checker.ValidationError, ValueError) as error:
        logger.e(Code.INVALID_ONNX_MODEL, f"{path} is not a valid ONNX model: {str(error).splitlines()[0]}")
    logger.i(f"parsed {len(model.graph.node)} nodes")
    return model


def infer_shapes(model: onnx.ModelProto) -> dict[str, Tensor]:
    try:
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except onnx.shape_inference.InferenceError as error:
        logger.e(Code.SHAPE_INFERENCE_ERROR, "the model's shapes do not fit together", error)
    return {tensor.name: tensor for tensor in (*graph.input, *graph.initializer, *graph.value_info, *graph.output)}


@diagnose_step(lambda: context)
def read_attributes(node: onnx.NodeProto) -> Attributes:
    attributes: dict[str, Any] = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    if isinstance(attributes.get("value"), onnx.TensorProto):
        attributes["value"] = numpy_helper.to_array(attributes["value"])
    if node.op_type == "Cast":
        attributes["to"] = helper.tensor_dtype_to_np_dtype(attributes["to"])
    return attributes


@diagnose_step(lambda: context)
def select_kernel(op: str, attributes: Attributes, opset: int) -> Kernel:
    if op not in OPERATORS:
        logger.e(Code.UNSUPPORTED_OPERATOR, f"{op} has no NumPy implementation")
    try:
        return OPERATORS[op](attributes, opset)
    except UnsupportedAttribute as error:
        logger.e(Code.UNSUPPORTED_OPERATOR_ATTRIBUTES, f"{op}: {error}")


@diagnose_call(lambda: context, CONVERT_NODE)
def convert_node(node: onnx.NodeProto, inputs: list[Tensor], output: Tensor, opset: int, needed: list[str]) -> Kernel:
    op = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    try:
        kernel = select_kernel(op, read_attributes(node), opset)
        if needed:
            logger.e(Code.NOT_IMPLEMENTED, f"only the first output of {op} is implemented, but {needed[0]} is used")
    except logger.Error:
        failure_links.extend(filter(None, [otel_diag.current().url]))
        raise
    if op == "Dropout":
        logger.w("Dropout is converted as the identity")
    return kernel


def convert(path: Path) -> tuple[Converted, list[int]]:
    """Returns the function and the nodes that failed. It goes on after a failure, so that one run finds them all."""
    # The outer span gives the conversion its name in every report.
    with otel_diag.span(path.name, kind="compile"), loggingContext(BasicLoggingContext.GLOBAL):
        with loggingContext(BasicLoggingContext.ONNX_PARSER):
            model = parse(path)
        with loggingContext(BasicLoggingContext.SHAPE_INFERENCE):
            tensors = infer_shapes(model)
        graph = model.graph
        opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        converted, failed = Converted(constants, [], [output.name for output in graph.output]), []
        used = {*converted.outputs, *(name for node in graph.node for name in node.input if name)}
        with loggingContext(BasicLoggingContext.OPERATOR_CONVERSION):
            for index, node in enumerate(graph.node):
                result, *others = node.output or [""]
                values = {"inputs": node.input, "outputs": node.output, "output": tensors.get(result)}
                with loggingContext(NodeLoggingContext(index, op=node.op_type, name=node.name, **values)):
                    inputs, needed = [tensors.get(name) for name in node.input], sorted(used.intersection(others))
                    try:
                        kernel = convert_node(node, inputs, tensors.get(result), opset, needed)
                    except logger.Error:
                        failed.append(index)
                    else:
                        converted.layers.append((kernel, list(node.input), result))
        return converted, failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    name = parser.parse_args().model
    path = LIGHT_MODELS / f"light_{name.removeprefix('light:')}.onnx" if name.startswith("light:") else Path(name)
    try:
        converted, failed = convert(path)
    except logger.Error:
        return 1  # `logger.e` has said why.
    print(f"{path.name}: converted {len(converted.layers)} of {len(converted.layers) + len(failed)} nodes")
    for index in failed:
        print(f"  node {index}: {logger.conversion_log.get_node_error_code(index).name}")
    if failure_links:
        print(f"Trace, with the first failed node selected: {failure_links[0]}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
