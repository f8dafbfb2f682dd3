"""Traces onnxruntime's sessions and its quantiser."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("onnxruntime", "1.32"),
    hooks=[
        ("onnxruntime", ".sessions:SessionHooks"),
        ("onnxruntime.quantization", ".quantization:QuantizationHooks"),
    ],
)
