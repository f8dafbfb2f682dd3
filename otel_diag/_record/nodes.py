"""The span of a graph's node, and its links to the nodes that made its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

from .. import _schema as schema
from .._base.guard import log_internal_error, log_warning_once, reraise_signal_exception
from .._values import Attributes, Scalar
from .._values.capture import Capture
from .._values.tensors import describer_for
from .._values.text import label
from .callsite import Callsite
from .graph_node import NodeArguments
from .span import Producer, Span, SpanRecorder

_MAX_NAMES_LINKED = 1024
_MAX_NAMES_SHOWN = 64
# NumPy's kinds for text, objects and integers. Integers can be names too, since TFLite lists tensors by index.
_DTYPE_KINDS_OF_NAMES = ("U", "S", "T", "O", "i", "u")
_NO_NAMES: Sequence[str] = ()


def start_node(
    recorder: SpanRecorder, current: Span | None, site: Callsite, node: NodeArguments, name: str, attributes: Attributes
) -> Span:
    """Starts a node's span. It is named after its op, or else `name`."""
    capture = recorder.capture
    given_id, op, node_name, module, source, given_inputs, given_outputs = node
    if op is not None and (text := capture.name(op)):
        attributes[schema.NODE_OP] = text
    if node_name is not None and (text := capture.name(node_name)):
        attributes[schema.NODE_NAME] = text
    if module is not None and (text := capture.name(module)):
        attributes[schema.NODE_MODULE] = text
    if source is not None and (text := capture.name(source)):
        attributes[schema.NODE_SOURCE] = text
    inputs = outputs = _NO_NAMES
    if given_inputs is not None and (inputs := _value_names(capture, given_inputs)):
        attributes[schema.NODE_INPUTS] = [*inputs[:_MAX_NAMES_SHOWN]]
    if given_outputs is not None and (outputs := _value_names(capture, given_outputs)):
        attributes[schema.NODE_OUTPUTS] = [*outputs[:_MAX_NAMES_SHOWN]]
    plain_id = given_id if type(given_id) is str else capture.plain(given_id)
    node_id = plain_id if type(plain_id) is int else capture.name(plain_id)
    op = attributes.get(schema.NODE_OP)

    span = recorder.start(current, site, (), attributes, name if op is None else f"node {op}", node_id)
    span.is_node = True
    span.op = op
    if inputs or outputs:
        try:
            scopes = _naming_scopes(span)
            _link_to_producers(span, inputs, scopes)
            _register_outputs(span, outputs, scopes)
        except Exception:
            log_internal_error("linking a node to its producers")
    return span


def _value_names(capture: Capture, given: Any) -> list[str]:
    """The names in what the program gave as a node's inputs or outputs."""
    try:
        # Reading an iterator would take its items away from the program.
        if not hasattr(type(given), "__len__") or hasattr(type(given), "__next__"):
            log_warning_once(
                "a node's inputs or outputs are left out unless they are a collection, such as a list, of names"
            )
            return []
        is_array_of_names = getattr(getattr(given, "dtype", None), "kind", None) in _DTYPE_KINDS_OF_NAMES
        is_single_value = isinstance(given, str) or (describer_for(type(given)) and not is_array_of_names)
        values = [given] if is_single_value else list(islice(given, _MAX_NAMES_LINKED))
    except Exception:
        reraise_signal_exception()
        return []
    names = [value if type(value) is str else _name_of(capture, value) for value in values]
    return [label(name, 512) for name in names if name is not None]


def _name_of(capture: Capture, value: object) -> str | None:
    """A name for a value that is not text. `str()` of a tensor, or of a container of them, would show its data."""
    if describer_for(type(value)):
        if name := str(capture.plain(value)).rpartition(":[")[0]:
            return name
        log_warning_once("a node's inputs and outputs are names; a tensor that has none is left out")
        return None
    return str(capture.plain(value)) if type(value) in (list, tuple, dict) else capture.message(value)


def _naming_scopes(node: Span) -> list[Span]:
    """The spans whose value names this node can see: the nodes around a subgraph, and then the conversion."""
    scopes = []
    span = node.enclosing
    while span is not None:
        if span.is_node or span.names_values or span.enclosing is None:
            scopes.append(span)
        span = None if span.names_values else span.enclosing
    return scopes


def _link_to_producers(node: Span, inputs: Sequence[str], scopes: list[Span]) -> None:
    """Links go by name, because Python uses the id of a freed object again and would link unrelated values."""
    descriptions: list[Scalar] = []
    linked = set()
    for name in dict.fromkeys(inputs):
        producer = next((each.producers[name] for each in scopes if each.producers and name in each.producers), None)
        if producer is None or any(producer.span_id == each.span_id for each in scopes):
            continue
        descriptions.append(f"{name} <- {producer.node_id}")
        if producer.span_id not in linked:
            linked.add(producer.span_id)
            node.link(producer.trace_id, producer.span_id, {schema.LINK_INPUT: name})
    if descriptions:
        # Jaeger drops a link's attributes, so the span itself also says which input each producer made.
        node.set({schema.NODE_PRODUCERS: descriptions})


def _register_outputs(node: Span, outputs: Sequence[str], scopes: list[Span]) -> None:
    if scopes and outputs:
        graph = scopes[0]
        if graph.producers is None:
            graph.producers = {}
        producer = Producer(node.trace_id, node.span_id, node.node_id)
        # ONNX gives an optional output that is absent the empty name.
        graph.producers.update(dict.fromkeys(filter(None, outputs), producer))
