"""Follows an ONNX model through the optimisers, slimmers and converters to float16, for a verification."""

from .._loading.tool import Package, Tool

# The functions that make one ONNX model of another, by module. Their first model argument is the source.
STEPS = {
    "onnxslim": ["slim"],
    "onnxsim": ["simplify"],
    "onnxoptimizer": ["optimize"],
    "onnxscript.optimizer": ["optimize"],
    "onnxconverter_common.float16": ["convert_float_to_float16", "convert_float_to_float16_model_path"],
    "onnxconverter_common.auto_mixed_precision": ["auto_convert_mixed_precision"],
    "onnxruntime.transformers.float16": ["convert_float_to_float16"],
    "onnxruntime.transformers.onnx_model": ["OnnxModel.convert_float_to_float16"],
    "onnxruntime.transformers.optimizer": ["optimize_model"],
    "onnxruntime.quantization.matmul_nbits_quantizer": ["MatMulNBitsQuantizer.process"],
    "onnxruntime.quantization.matmul_bnb4_quantizer": ["MatMulBnb4Quantizer.process"],
    "torch.onnx._internal.exporter._onnx_program": ["ONNXProgram.save"],
}

TOOL = Tool(
    Package("onnxslim", "0.1"),
    Package("onnxconverter_common", "1.16", distribution="onnxconverter-common"),
    hooks=[(module, ".hooks:StepHooks") for module in STEPS],
)
