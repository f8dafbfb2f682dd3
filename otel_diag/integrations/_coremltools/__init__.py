"""Traces coremltools."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("coremltools", "9.0"),
    hooks=[
        ("coremltools", ".hooks:ConvertHooks"),
        ("coremltools.converters.mil.frontend.torch.internal_graph", ".hooks:GraphHooks"),
        ("coremltools.converters.mil.frontend.torch.ops", ".hooks:NodeHooks"),
    ],
)
