"""Traces the passes of onnx-ir and the rewrite rules of onnxscript."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("onnx_ir", "1.2", distribution="onnx-ir"),
    Package("onnxscript", "0.7"),
    hooks=[
        ("onnx_ir.passes", ".hooks:PassHooks"),
        ("onnxscript.rewriter", ".hooks:RewriteHooks"),
        ("onnx_ir.passes.common.shape_inference", ".._onnx.logs:LogHooks"),
        ("onnxscript.optimizer._constant_folding", ".._onnx.logs:LogHooks"),
        ("onnxscript.version_converter", ".._onnx.logs:LogHooks"),
        ("onnxscript.version_converter._version_converter", ".._onnx.logs:LogHooks"),
        ("onnxscript._framework_apis.torch_2_6", ".._onnx.logs:LogHooks"),
    ],
)
