"""The span of a graph's node, and its links to the nodes that made its inputs."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from .._guard import fault, pass_on_interrupt, warn_once
from .._values import Attributes, Scalar
from .._values.tensors import describer_for
from .._values.text import label
from .entry import Node

if TYPE_CHECKING:
    from .callsite import Callsite
    from .session import Session
    from .span import Span

_MOST_NAMES = 1024
_NAMES_SHOWN = 64
_NODE_TEXTS = [(Node._fields.index(name), f"diag.node.{name}") for name in ("op", "name", "module", "source")]


def start_node(
    session: Session, outer: Span | None, site: Callsite, node: Node, title: str, attributes: Attributes
) -> Span:
    capture = session.capture
    for index, key in _NODE_TEXTS:
        if node[index] is not None and (text := capture.name(node[index])):
            attributes[key] = text
    if "diag.node.op" in attributes:
        title = f"node {attributes['diag.node.op']}"
    if inputs := _names(session, node.inputs):
        attributes["diag.node.inputs"] = [*inputs[:_NAMES_SHOWN]]
    if outputs := _names(session, node.outputs):
        attributes["diag.node.outputs"] = [*outputs[:_NAMES_SHOWN]]
    identity = node.id if type(node.id) is str else capture.plain(node.id)
    node_id = identity if type(identity) is int else label(str(identity))
    span = session.start(outer, site, [], attributes, title, node_id)
    span.is_node = True
    try:
        if inputs or outputs:
            _link_producers(span, inputs, outputs)
    except Exception:
        fault("linking a node to its producers")
    return span


def _names(session: Session, given: Any) -> list[str]:
    if given is None:
        return []
    try:
        if not hasattr(type(given), "__len__") or hasattr(type(given), "__next__"):  # It is the program's to consume.
            warn_once("a node's inputs or outputs are left out unless they are a collection, such as a list, of names")
            return []
        # An array of text holds names, and so does one of integers: TFLite lists tensors by index.
        holds_names = getattr(getattr(given, "dtype", None), "kind", None) in ("U", "S", "T", "O", "i", "u")
        is_one = isinstance(given, str) or (describer_for(type(given)) and not holds_names)
        names = [given] if is_one else list(islice(given, _MOST_NAMES))
    except Exception:
        pass_on_interrupt()
        return []
    spelt = [name if type(name) is str else _name_of(session, name) for name in names]
    return [label(name, 512) for name in spelt if name is not None]


def _name_of(session: Session, value: object) -> str | None:
    """The text of a tensor, or of a container that may hold one, would show its data."""
    if describer_for(type(value)):
        if name := str(session.capture.plain(value)).rpartition(":[")[0]:
            return name
        warn_once("a node's inputs and outputs are names; a tensor that has none is left out")
        return None
    return str(session.capture.plain(value)) if type(value) in (list, tuple, dict) else session.capture.message(value)


def _link_producers(node: Span, inputs: list[str], outputs: list[str]) -> None:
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
