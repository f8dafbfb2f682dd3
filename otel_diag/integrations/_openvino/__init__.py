"""Traces OpenVINO."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("openvino", "2026.5"),
    hooks=[
        ("openvino", ".hooks:ConvertHooks"),
        ("openvino.tools.ovc.main", ".hooks:CommandHooks"),
        ("openvino.frontend.pytorch.ts_decoder", ".torch_frontend:DecoderHooks"),
        ("openvino.frontend.pytorch.fx_decoder", ".torch_frontend:DecoderHooks"),
    ],
)
