"""Traces torchao's quantisation."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("torchao", "0.18"),
    hooks=[
        ("torchao.quantization.pt2e.quantize_pt2e", ".hooks:QuantizationHooks"),
    ],
)
