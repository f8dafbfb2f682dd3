"""Traces Polygraphy."""

from .._loading.tool import Package, Tool

TOOL = Tool(
    Package("polygraphy", "0.53"),
    hooks=[
        ("polygraphy.logger", ".hooks:PolygraphyLoggerHooks"),
        ("polygraphy.backend.base", ".hooks:BackendHooks"),
        ("polygraphy.comparator", ".hooks:ComparatorHooks"),
    ],
)
