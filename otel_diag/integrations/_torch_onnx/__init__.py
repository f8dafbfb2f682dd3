"""Traces both exporters of `torch.onnx.export`."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("torch", "2.0", "2.14"),
    hooks=[
        ("torch.onnx", ".hooks:ExportHooks"),
        ("torch.onnx._internal.exporter._core", ".hooks:StageHooks"),
        ("torch.onnx._internal.exporter._core", ".._onnx.logs:LogHooks"),
        ("torch.onnx._internal.torchscript_exporter.utils", ".torchscript_exporter:TorchScriptHooks"),
        ("torch.onnx.utils", ".torchscript_exporter:TorchScriptHooks"),
        ("torch.onnx._internal.diagnostics.infra", ".hooks:DiagnosticHooks"),
    ],
)
