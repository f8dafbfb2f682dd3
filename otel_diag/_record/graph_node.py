"""A node of a model's graph, as the program describes it."""

from __future__ import annotations

from typing import Any, NamedTuple


class GraphNode(NamedTuple):
    """The arguments of `otel_diag.node`. They stay the program's own objects until a span is started for them."""

    id: object
    op: object = None
    name: object = None
    module: object = None
    source: object = None
    inputs: Any = None
    outputs: Any = None
