"""Where a node's inputs came from, and the roots from which access paths start."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from .._values import Scalar

if TYPE_CHECKING:
    from .span import Span

# One mapping for each open `origins` block, emptied at its end: a task may keep a copy of this variable.
named_roots: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("otel_diag.origins", default=())


def link_producers(node: Span, inputs: list[str], outputs: list[str]) -> None:
    """Names, unlike object identities, cannot be reused by accident. They live in the span that holds the graph."""
    scopes = list(_scopes(node))
    described: list[Scalar] = []
    linked = set()
    for name in dict.fromkeys(inputs):
        found = next((each.producers[name] for each in scopes if each.producers and name in each.producers), None)
        if found is not None and found[1] not in (each.span_id for each in scopes):
            described.append(f"{name} <- {found[2]}")
            if found[1] not in linked:
                linked.add(found[1])
                node.link(found[0], found[1], {"diag.link.input": name})
    if described:
        node.set({"diag.node.producers": described})  # Jaeger drops a link's attributes.
    if scopes and outputs:
        if scopes[0].producers is None:
            scopes[0].producers = {}
        scopes[0].producers.update(dict.fromkeys(filter(None, outputs), (node.trace_id, node.span_id, node.node_id)))


def _scopes(node: Span) -> Iterator[Span]:
    """The nodes around a subgraph, innermost first, and then the conversion."""
    span = node.outer
    while span is not None:
        if span.is_node or span.is_conversion or span.outer is None:
            yield span
        span = None if span.is_conversion else span.outer


def roots() -> dict[str, Any]:
    return {name: root for block in named_roots.get() for name, root in block.items()}
