"""Traces onnx, and reads the errors and the logs of the ONNX tools."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("onnx", "1.17", "1.24"),
    hooks=[
        ("onnx", ".hooks:OnnxHooks"),
        ("onnx", ".hooks:FileHooks"),
    ],
)
