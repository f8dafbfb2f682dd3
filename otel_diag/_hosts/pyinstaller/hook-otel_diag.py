"""PyInstaller's hook. The integrations go along, but not the tools that they trace, unless the program uses those."""

from PyInstaller.utils.hooks import collect_submodules

hiddenimports = collect_submodules("otel_diag.integrations")
excludedimports = ["numpy", "onnx", "onnx_ir", "onnxruntime", "torch"]
