"""Verifies what `torch.jit.trace` gives."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("torch", "2.0", "2.14"),
    hooks=[
        ("torch", ".hooks:TraceHooks"),
    ],
)
