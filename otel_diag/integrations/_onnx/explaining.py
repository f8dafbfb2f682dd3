"""Records an error of onnx or onnxruntime as the failure of a node, or of the line that fixed an input's size."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ... import _schema as schema
from ..._conversion.findings import inferred_from
from ..._conversion.onnx_model import INFERRED_FROM_NAMES
from ..._conversion.spans import finding_span
from ..._graph.onnx_recipes import onnx_recipe
from ..._values.printing import printed
from ..._values.static import derives_from
from .. import toolkit
from ..toolkit import Blocker, ModelNode, OnnxModel, Origin
from . import errors

_MAX_IN_DETAIL = 3
_MAX_FUSED_NODES = 4
_MAX_PLACES_KEPT = 1024


def _main_part_of_fusion(nodes: Sequence[ModelNode], last: ModelNode, op: str) -> ModelNode:
    """A fused node is named after the last of its parts, but has the op of the main part."""
    producers = {name: node for node in nodes for name in node.outputs}
    node: ModelNode | None = last
    for _ in range(_MAX_FUSED_NODES):
        if node is None:
            break
        if node.op == op.removeprefix("Fused"):
            return node
        node = producers.get(node.inputs[0]) if node.inputs else None
    return last


def _place_of_node(error: BaseException, model: OnnxModel, fed_shapes: Mapping[str, Any]) -> _Place | None:
    message = printed(error)
    name = errors.node_named_in(message)
    op = errors.op_named_in(message)
    clue, found = toolkit.resolve(errors.clues_in(message), model.graph.nodes)
    if clue is None or (len(found) > 1 and name and not clue.names):
        origin, remarks = model.recorded_origin(name)
        return _Place([ModelNode(name, op or None, name, origin or Origin(), remarks=remarks)]) if name else None
    if len(found) > 1:
        nodes = [model.describe_at(int(node.id)) for node in found]
        return _Place(
            [*nodes[:_MAX_IN_DETAIL], *(each.detached() for each in nodes[_MAX_IN_DETAIL:])], basis=clue.basis
        )
    is_named_exactly = name in clue.names or not name
    node = (found[0] if is_named_exactly else _main_part_of_fusion(model.graph.nodes, found[0], op)).detailed()
    recipe = onnx_recipe(model.proto, [model.nodes[int(node.id)]], fed_shapes) if fed_shapes else node.recipe
    inference = [] if is_named_exactly else [inferred_from(clue.basis)]
    return _Place([node._replace(remarks=[*inference, *node.remarks], recipe=recipe)])


class _Place(NamedTuple):
    """What an error is about: one node, several suspects, or else the line that fixed an input's size."""

    nodes: Sequence[ModelNode]
    line: Origin = Origin()
    remarks: Sequence[str] = ()
    basis: str = ""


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
        name = errors.node_named_in(message)
        key = errors.wrong_axes_in(message) or name or errors.op_named_in(message)
        if not key:
            return False
        if key in self._places:
            place = self._places[key]
        else:
            place = self._find_place(error, key, feeds)
            if len(self._places) < _MAX_PLACES_KEPT:
                # One reproducer is enough, and it has the shapes of its own request.
                self._places[key] = place and place._replace(nodes=[node._replace(recipe=None) for node in place.nodes])
        if place is None:
            return False
        code = toolkit.UNSUPPORTED_OPERATOR if errors.lacks_implementation(message) else None
        if len(place.nodes) > 1:
            if errors.is_op_unknown(message):
                return toolkit.fail_at_blockers(error, (Blocker(node, message) for node in place.nodes))
            toolkit.fail_at_suspects(error, place.nodes, place.basis)
            toolkit.current_span().fail(error, code, exception=error)
            return True
        if not place.nodes:
            with toolkit.line_span("fixed dimension", place.line) as span:
                span.set_list(schema.REMARKS, [*remarks, *place.remarks])
                span.fail(error, exception=error)
            return True
        (node,) = place.nodes
        with finding_span(node._replace(remarks=[*remarks, *node.remarks])) as span:
            if name not in ("", node.name):
                span.set(**{schema.NODE_ALIAS: name})
            span.fail(error, code, exception=error)
        return True

    def _find_place(self, error: BaseException, key: str | tuple[str, ...], feeds: object) -> _Place | None:
        """`key` is a node's name or op, or else an input's name with its wrong axes."""
        model = self._model()
        if isinstance(key, str):
            arrays = feeds.items() if isinstance(feeds, Mapping) else ()
            shapes = {name: value.shape for name, value in arrays if type(getattr(value, "shape", None)) is tuple}
            return _place_of_node(error, model, shapes)
        input_name, *axes = key
        fixed = model.export.fixed_dimensions if model.export else []
        cause = next((each for each in fixed if each.input == input_name and str(each.axis) in axes), None)
        if cause is None or not cause.origin.source:
            return None
        inferred = [] if model.is_exported_file else [INFERRED_FROM_NAMES]
        return _Place([], cause.origin, [f"in the export, {cause.message}", *inferred])


def explain(error: BaseException, source: object) -> bool:
    """For a single error about a model, which is given as a ModelProto, as its bytes or as its path."""
    return ErrorExplainer(lambda: toolkit.load_onnx_model(source)).explain(error)


def fail_at_proto_node(error: BaseException, source: object) -> None:
    """For a tool in Python whose message names no node. Its stack may show the one that it was at."""
    nodes = [each for each in toolkit.variables_in(error, "node") if derives_from(type(each), "onnx", "NodeProto")]
    model = toolkit.load_onnx_model(source) if nodes else OnnxModel(None)
    for node in model.graph.nodes:
        if node.outputs == nodes[0].output:
            with finding_span(node) as span:
                span.fail(error, exception=error)
            return
