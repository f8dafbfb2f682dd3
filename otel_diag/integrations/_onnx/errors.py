"""Finds the node that an error of onnx or onnxruntime is about. They give it only as words in their messages."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ... import _schema as schema
from ..._conversion.findings import variables_in
from ..._conversion.spans import UNSUPPORTED_OPERATOR, ModelNode, finding_span, line_span
from ..._graph.onnx_model import INFERRED_FROM_NAMES, OnnxModel, load_model, longest_prefix
from ..._graph.onnx_recipes import onnx_recipe
from ..._journal.exports import Origin
from ..._journal.recipes import Action
from ..._values.printing import printed
from ..._values.static import derives_from

# In nested graphs, the outer nodes are named first.
_NAME_AT_RUN_TIME = re.compile(r"node\. Name:'(.*?)'")
# Where several nodes are named, the later ones only failed for want of the first.
_NAME = re.compile(
    r"node with name '(.*?)'|node name: (.*?)\)|[Nn]ode ?\((.*?)\)|In Node, \(\"(.*?)\""
    r"|[Nn]ame: (\S*) OpType:|Node:(\S*) Output:"
)
_OP = re.compile(
    r"(\w+)\(-?\d+\) (?:node|is not a registered)|(?:running|No Op registered for|Version of|OpType:|op_type:) ?(\w+)"
    r"|Op \((\w+)\)|of [Oo]ptype \((\w+)\)|No Adapter .* for (\w+)"
)
_NO_IMPLEMENTATION = re.compile(r"Could not find an implementation|is not a registered function|No Op registered")
_WRONG_INPUT = re.compile(r"invalid dimensions for input: (\S+)")
_MAX_FUSED_NODES = 4
_MAX_PLACES_KEPT = 1024
# What was being done with the model, by the package of the exception's class.
_ACTIONS: dict[str, Action] = {"onnxruntime": "run", "onnx": "check"}


def _first_group(match: re.Match[str] | None) -> str:
    return next(filter(None, match.groups()), "") if match else ""


def op_named_in(message: str) -> str:
    return _first_group(_OP.search(message))


def _name_in(message: str) -> str:
    at_run_time: list[str] = _NAME_AT_RUN_TIME.findall(message)
    return at_run_time[-1] if at_run_time else _first_group(_NAME.search(message))


def _find(model: OnnxModel, name: str, op: str) -> tuple[int | None, list[str]]:
    """The position of the node that is meant, with a remark if that is an inference."""
    by_name = {each: position for position, node in enumerate(model.nodes) for each in node.output}
    by_name |= {node.name: position for position, node in enumerate(model.nodes)}
    if name and name in by_name:
        return by_name[name], []
    if fused := longest_prefix(name, by_name):
        position = _with_op_at_or_before(model, by_name, by_name[fused], op)
        return position, [f"the node is inferred from the name {name!r}, which onnxruntime gave to a fusion"]
    with_op = [position for position, node in enumerate(model.nodes) if node.op_type == op]
    if len(with_op) > 1 and name:
        return None, []
    if len(with_op) > 1:
        return with_op[0], [f"the error names only the op, and this is the first of {len(with_op)} such nodes"]
    return next(iter(with_op), None), ["the node is inferred from its op"] if name else []


def _with_op_at_or_before(model: OnnxModel, by_name: dict[str, int], last: int, op: str) -> int:
    """A fused node is named after the last of its parts, but has the op of the main one."""
    position: int | None = last
    for _ in range(_MAX_FUSED_NODES):
        if position is None:
            break
        node = model.nodes[position]
        if node.op_type in op:
            return position
        position = by_name.get(node.input[0]) if node.input else None
    return last


def node_named_in(error: BaseException, model: OnnxModel, fed_shapes: Mapping[str, Any]) -> ModelNode | None:
    message = printed(error)
    name = _name_in(message)
    op = op_named_in(message)
    position, remarks = _find(model, name, op)
    if position is not None:
        proto = model.nodes[position]
        node = model.describe(proto, position)
        action = _ACTIONS.get(type(error).__module__.partition(".")[0])
        recipe = onnx_recipe(model, proto, action, fed_shapes) if action else None
        return node._replace(input_types=model.input_types(proto), remarks=[*remarks, *node.remarks], recipe=recipe)
    if not name:
        return None
    origin, remarks = model.recorded_origin(name)
    return ModelNode(name, op or None, name, origin or Origin(), remarks=remarks)


class _Place(NamedTuple):
    """What an error is about: a node, or else the line that fixed an input's size."""

    node: ModelNode | None
    line: Origin = Origin()
    remarks: Sequence[str] = ()


class ErrorExplainer:
    """Explains the errors about one model. A server may meet the same one with each request, so it keeps what it finds.

    `load` gives the model, and is called at most once.
    """

    def __init__(self, load: Callable[[], OnnxModel]) -> None:
        self._model = cache(load)
        self._places: dict[object, _Place | None] = {}

    def explain(self, error: BaseException, remarks: Sequence[str] = (), feeds: object = None) -> bool:
        """Records an exception as the failure of a node of the model, or of the line that fixed an input's size."""
        message = printed(error)
        wrong_input = _WRONG_INPUT.search(message)
        name = _name_in(message)
        key = (wrong_input[1], *re.findall(r"index: (\d+)", message)) if wrong_input else name or op_named_in(message)
        if not key:
            return False
        if key in self._places:
            place = self._places[key]
        else:
            place = self._find_place(error, key, feeds)
            if len(self._places) < _MAX_PLACES_KEPT:
                # One reproducer is enough, and it has the shapes of its own request.
                self._places[key] = place and place._replace(node=place.node and place.node._replace(recipe=None))
        if place is None:
            return False
        if place.node is None:
            with line_span("fixed dimension", place.line) as span:
                span.set_list(schema.REMARKS, [*remarks, *place.remarks])
                span.fail(error, exception=error)
            return True
        with finding_span(place.node._replace(remarks=[*remarks, *place.node.remarks])) as span:
            if name not in ("", place.node.name):
                span.set(**{schema.NODE_ALIAS: name})
            span.fail(error, UNSUPPORTED_OPERATOR if _NO_IMPLEMENTATION.search(message) else None, exception=error)
        return True

    def _find_place(self, error: BaseException, key: str | tuple[str, ...], feeds: object) -> _Place | None:
        """`key` is a node's name or op, or else an input's name with its wrong axes."""
        model = self._model()
        if isinstance(key, str):
            arrays = feeds.items() if isinstance(feeds, Mapping) else ()
            shapes = {name: value.shape for name, value in arrays if type(getattr(value, "shape", None)) is tuple}
            node = node_named_in(error, model, shapes)
            return node and _Place(node._replace(inputs=list(node.inputs), outputs=list(node.outputs)))
        input_name, *axes = key
        fixed = model.export.fixed_dimensions if model.export else []
        cause = next((each for each in fixed if each.input == input_name and str(each.axis) in axes), None)
        if cause is None or not cause.origin.source:
            return None
        inferred = [] if model.is_exported_file else [INFERRED_FROM_NAMES]
        return _Place(None, cause.origin, [f"in the export, {cause.message}", *inferred])


def explain(error: BaseException, source: object) -> bool:
    """For a single error about a model, which is given as a ModelProto, as its bytes or as its path."""
    return ErrorExplainer(lambda: load_model(source)).explain(error)


def fail_at_proto_node(error: BaseException, source: object) -> None:
    """For a tool in Python whose message names no node. Its stack may show the one that it was at."""
    nodes = [each for each in variables_in(error, "node") if derives_from(type(each), "onnx", "NodeProto")]
    model = load_model(source) if nodes else OnnxModel(None)
    for position, node in enumerate(model.nodes):
        if node.output == nodes[0].output:
            with finding_span(model.describe(node, position)._replace(input_types=model.input_types(node))) as span:
                span.fail(error, exception=error)
            return
