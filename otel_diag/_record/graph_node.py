"""A node of a model's graph, as the program describes it."""

# Annotations are not postponed here: for a NamedTuple, compiling them would slow `import otel_diag` by a tenth.

from typing import Any, NamedTuple


class NodeArguments(NamedTuple):
    """The arguments of `otel_diag.node`. They stay the program's own objects until a span is started for them."""

    id: object
    op: object = None
    name: object = None
    module: object = None
    source: object = None
    inputs: Any = None
    outputs: Any = None
