"""Traces `torch.export`, and explains a failed capture for the tools that build on it."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("torch", "2.8", "2.14"),
    hooks=[
        ("torch.export", ".hooks:ExportHooks"),
    ],
)
