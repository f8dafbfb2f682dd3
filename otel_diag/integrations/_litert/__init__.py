"""Traces litert-torch."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("litert_torch", "0.10", distribution="litert-torch"),
    hooks=[
        ("litert_torch", ".hooks:ConvertHooks"),
    ],
)
