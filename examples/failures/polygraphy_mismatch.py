"""Polygraphy compares two models whose outputs differ."""

import numpy
import onnx
from polygraphy.backend.onnxrt import OnnxrtRunner, SessionFromOnnx
from polygraphy.comparator import Comparator


def runner(op):
    text = f'<ir_version: 9, opset_import: ["": 17]> net (float[4] x) => (float[4] scores) {{ scores = {op}(x) }}'
    return OnnxrtRunner(SessionFromOnnx(onnx.parser.parse_model(text).SerializeToString()), name=op)


inputs = [{"x": numpy.ones(4, "float32")}]
Comparator.compare_accuracy(Comparator.run([runner("Relu"), runner("Neg")], inputs))
