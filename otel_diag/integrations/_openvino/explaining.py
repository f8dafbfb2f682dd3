"""Records an error of OpenVINO as the failure of the model's nodes."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..._base.guard import reraise_signal_exception
from .. import toolkit
from ..toolkit import Blocker, ModelNode, OnnxModel
from . import errors
from .torch_frontend import Translation


def _blockers(
    error: Exception, nodes_with: Callable[[str], Sequence[ModelNode]], graph: Iterable[ModelNode]
) -> Iterator[Blocker]:
    """In the order of the graph."""
    without_rule, failed = errors.listed_ops(str(error))
    by_id = {node.id: Blocker(node, message, None) for op, message in failed.items() for node in nodes_with(op)}
    for op in without_rule:
        reason = f"No conversion rule found for {op}{errors.why_its_pass_failed(str(error), op)}"
        by_id |= {node.id: Blocker(node, reason) for node in nodes_with(op)}
    return _without_consequences(by_id, graph)


def _without_consequences(by_id: dict[int | str, Blocker], graph: Iterable[ModelNode]) -> Iterator[Blocker]:
    """Nothing is known of what a failed node gives, so the nodes after it may fail for that reason alone."""
    unknown_values: set[str] = set()
    for node in graph:
        has_unknown_input = not unknown_values.isdisjoint(node.inputs)
        blocker = by_id.get(node.id)
        if blocker and not (has_unknown_input and errors.is_about_an_unknown_input(blocker.reason)):
            yield blocker
        if blocker or has_unknown_input:
            unknown_values.update(node.outputs)


def explain_torch(error: Exception, translation: Translation) -> None:
    without_rule, _ = errors.listed_ops(str(error))

    def nodes_with(op: str) -> list[ModelNode]:
        _, same_op = toolkit.resolve([toolkit.Clue("its op", op=op)], translation.nodes)
        unconverted = [node for node in same_op if node.id in translation.unconverted]
        return unconverted or (same_op if op in without_rule else [])

    if not toolkit.fail_at_blockers(error, _blockers(error, nodes_with, translation.nodes)):
        toolkit.fail_at_clues(error, errors.clues_in(str(error)), translation.nodes)


def explain_onnx(error: Exception, model: OnnxModel, convert_partially: Callable[[], Any] | None = None) -> None:
    """`convert_partially` gives the model with a stand-in for each node that could not be converted."""
    without_rule, failed = errors.listed_ops(str(error))
    names = set(errors.onnx_names_in(str(error)))
    if failed and convert_partially is not None:
        names |= _outputs_of_stand_ins(convert_partially)

    def nodes_with(op: str) -> list[ModelNode]:
        # The frontend writes `MatMul-18` for one of ONNX's own ops, and `domain.Op` for any other.
        op_type = re.sub(r"-\d+$", "", op).rpartition(".")[2]
        _, same_op = toolkit.resolve([toolkit.Clue("its op", op=op_type)], model.graph.nodes)
        is_clear = op in without_rule or len(same_op) == 1
        return same_op if is_clear else [node for node in same_op if not names.isdisjoint((node.name, *node.outputs))]

    if not toolkit.fail_at_blockers(error, _blockers(error, nodes_with, model.graph.nodes)):
        clue = toolkit.Clue("the name in the error", [*names] or errors.friendly_names_in(str(error)))
        toolkit.fail_at_clues(error, [clue], model.graph.nodes)


def _outputs_of_stand_ins(convert_partially: Callable[[], Any]) -> set[str]:
    """The error names only the first node of each op."""
    try:
        nodes = convert_partially().get_ordered_ops()
    except Exception:
        reraise_signal_exception()
        return set()  # The fault is one that the frontend cannot go on from.
    stand_ins = (node for node in nodes if node.get_type_name() == "NotSupportedONNXNode")
    return {name for node in stand_ins for output in node.outputs() for name in output.get_names()}
