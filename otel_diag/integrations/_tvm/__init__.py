"""Traces TVM."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("tvm", "0.27", distribution="apache-tvm"),
    hooks=[
        ("tvm", ".passes:PassHooks"),
        ("tvm.relax.frontend.onnx", ".frontends:OnnxHooks"),
        ("tvm.relax.frontend.onnx", ".._onnx.hooks:FileHooks"),
        ("tvm.relax.frontend.torch", ".frontends:TorchHooks"),
    ],
)
