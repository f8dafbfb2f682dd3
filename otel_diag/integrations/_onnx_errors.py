"""Finds the node that an error of onnx or onnxruntime is about. They give it only as words in their messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .. import _schema as schema
from .._journal.exports import Origin
from .._journal.recipes import Action
from .._values.printing import printed
from .._values.static import derives_from
from ._blockers import variables_in
from ._onnx_nodes import INFERRED_FROM_NAMES, OnnxModel, load_model, longest_prefix
from ._onnx_recipes import onnx_recipe
from ._spans import UNSUPPORTED_OPERATOR, ModelNode, finding_span, line_span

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
_MOST_FUSED_NODES = 4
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
    for _ in range(_MOST_FUSED_NODES):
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


def explain(
    error: BaseException, source: object, remarks: Sequence[str] = (), fed_shapes: Mapping[str, Any] | None = None
) -> bool:
    """Records an exception as the failure of a node of this model, or of the line that fixed an input's size."""
    message = printed(error)
    wrong_input = _WRONG_INPUT.search(message)
    if not (wrong_input or _name_in(message) or op_named_in(message)):
        return False
    model = load_model(source)
    if wrong_input:
        return _explain_wrong_size(error, model, wrong_input[1], remarks)
    node = node_named_in(error, model, fed_shapes or {})
    if node is None:
        return False
    with finding_span(node._replace(remarks=[*remarks, *node.remarks])) as span:
        if (printed_name := _name_in(message)) not in ("", node.name):
            span.set(**{schema.NODE_ALIAS: printed_name})
        span.fail(error, UNSUPPORTED_OPERATOR if _NO_IMPLEMENTATION.search(message) else None, exception=error)
    return True


def _explain_wrong_size(error: BaseException, model: OnnxModel, input_name: str, remarks: Iterable[str]) -> bool:
    fixed = model.export.fixed_dimensions if model.export else []
    wrong_axes = {int(axis) for axis in re.findall(r"index: (\d+)", printed(error))}
    cause = next((each for each in fixed if each.input == input_name and each.axis in wrong_axes), None)
    if cause is None or not cause.origin.source:
        return False
    with line_span("fixed dimension", cause.origin) as span:
        inferred = [] if model.is_exported_file else [INFERRED_FROM_NAMES]
        span.set_list(schema.REMARKS, [*remarks, f"in the export, {cause.message}", *inferred])
        span.fail(error, exception=error)
    return True


def fail_at_proto_node(error: BaseException, source: object) -> None:
    """For a tool in Python whose message names no node. Its stack may show the one that it was at."""
    nodes = [each for each in variables_in(error, "node") if derives_from(type(each), "onnx", "NodeProto")]
    model = load_model(source) if nodes else OnnxModel(None)
    for position, node in enumerate(model.nodes):
        if node.output == nodes[0].output:
            with finding_span(model.describe(node, position)._replace(input_types=model.input_types(node))) as span:
                span.fail(error, exception=error)
            return
