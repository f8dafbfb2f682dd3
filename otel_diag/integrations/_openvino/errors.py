"""Finds the nodes behind an error of OpenVINO, which lists only the types of their ops."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..._base.guard import reraise_signal_exception
from .. import toolkit
from ..toolkit import Blocker, ModelNode, OnnxModel
from .torch_frontend import Translation

_WITHOUT_RULE = re.compile(r"^-- No conversion rule found for operations: (.*)", re.MULTILINE)
_WITH_MESSAGE = re.compile(r"^-- (\S+) with a message:\n(.*?)(?=^-- |^Summary:|\Z)", re.MULTILINE | re.DOTALL)
# These lines say where in OpenVINO's source the error passed, and repeat the op's whole signature.
_SAYS_NOTHING = re.compile(r"FrontEnd API failed with|Exception happened during conversion|Exception from src")
_FRIENDLY_NAME = re.compile(
    r"friendly_name '(.+?)'|[Ww]hile validating node '\S+ (\S+)|(?:Consumer|[Nn]ode): \S+::\S+ (\S+)"
    r"|(?:[Nn]ode|[Oo]peration|with) (?:with )?name:? '?([^\s',]+)|of type: \S+ name: (\S+)"
    # The plugins have dozens of other wordings. In those, only a word with a slash is surely a name.
    r"|\b(?:[Nn]ode|name):? '?([^\s',]*/[^\s',]+)"
)
_ABOUT_AN_UNKNOWN_INPUT = re.compile(r"rank.*(is_static|has to be known|must be static)|dynamic (rank|type)", re.I)
_FAILED_PASS = re.compile(
    r"^-- normalize step failed with.*?(?P<name>\w+)\] END: node: \S+ (?P<node>\S+)[^\n]*\n(?P<why>.*?)(?=^-- |\Z)",
    re.MULTILINE | re.DOTALL,
)
_ONNX_NODE = re.compile(r"<Node\(\w+\): (.*?)>")


def _listed_ops(error: Exception) -> tuple[list[str], dict[str, str]]:
    """The ops that have no rule, and those whose rule has failed, each with its message."""
    text = str(error)
    without_rule = [op for listed in _WITHOUT_RULE.findall(text) for op in listed.strip().split(", ")]
    failed = {}
    for op, message in _WITH_MESSAGE.findall(text):
        failed[op] = "\n".join(line for line in message.strip().splitlines() if not _SAYS_NOTHING.match(line))
    return without_rule, failed


def _blockers(
    error: Exception, nodes_with: Callable[[str], Sequence[ModelNode]], graph: Iterable[ModelNode]
) -> Iterator[Blocker]:
    """In the order of the graph."""
    without_rule, failed = _listed_ops(error)
    by_id = {node.id: Blocker(node, message, None) for op, message in failed.items() for node in nodes_with(op)}
    for op in without_rule:
        reason = f"No conversion rule found for {op}{_why_its_pass_failed(error, op)}"
        by_id |= {node.id: Blocker(node, reason) for node in nodes_with(op)}
    return _without_consequences(by_id, graph)


def _why_its_pass_failed(error: Exception, op: str) -> str:
    """Some ops are left for a later pass to convert. If that fails, they are listed as having no rule."""
    failure = _FAILED_PASS.search(str(error))
    if failure is None or op not in failure["node"]:
        return ""
    return f", since {failure['name']} failed:\n{failure['why'].strip()}"


def _without_consequences(by_id: dict[int | str, Blocker], graph: Iterable[ModelNode]) -> Iterator[Blocker]:
    """Nothing is known of what a failed node gives, so the nodes after it may fail for that reason alone."""
    unknown_values: set[str] = set()
    for node in graph:
        has_unknown_input = not unknown_values.isdisjoint(node.inputs)
        blocker = by_id.get(node.id)
        if blocker and not (has_unknown_input and _ABOUT_AN_UNKNOWN_INPUT.search(blocker.reason)):
            yield blocker
        if blocker or has_unknown_input:
            unknown_values.update(node.outputs)


def friendly_names_in(error: Exception) -> list[str]:
    return [next(filter(None, groups)) for groups in _FRIENDLY_NAME.findall(str(error))]


def explain_torch(error: Exception, translation: Translation) -> None:
    without_rule, _ = _listed_ops(error)

    def nodes_with(op: str) -> list[ModelNode]:
        return translation.unconverted.get(op) or (translation.by_op.get(op, []) if op in without_rule else [])

    if toolkit.fail_at_blockers(error, _blockers(error, nodes_with, translation.nodes)):
        return
    for name in friendly_names_in(error):
        if toolkit.fail_at_suspects(error, translation.nodes_behind(name), f"the name {name} in the error"):
            return


def explain_onnx(error: Exception, model: OnnxModel, convert_partially: Callable[[], Any] | None = None) -> None:
    """`convert_partially` gives the model with a stand-in for each node that could not be converted."""
    without_rule, failed = _listed_ops(error)
    names = set(_ONNX_NODE.findall(str(error)))
    if failed and convert_partially is not None:
        names |= _outputs_of_stand_ins(convert_partially)

    def nodes_with(op: str) -> list[ModelNode]:
        # The frontend writes `MatMul-18` for one of ONNX's own ops, and `domain.Op` for any other.
        op_type = re.sub(r"-\d+$", "", op).rpartition(".")[2]
        same_op = [position for position, node in enumerate(model.nodes) if node.op_type == op_type]
        named = _named(model, same_op, names)
        is_clear = op in without_rule or len(same_op) == 1
        return list(map(model.describe_at, same_op if is_clear else named))

    graph = (ModelNode(at, None, inputs=node.input, outputs=node.output) for at, node in enumerate(model.nodes))
    if not toolkit.fail_at_blockers(error, _blockers(error, nodes_with, graph)):
        positions = _named(model, range(len(model.nodes)), names or set(friendly_names_in(error)))
        toolkit.fail_at_suspects(error, list(map(model.describe_at, positions)), "the name in the error")


def _named(model: OnnxModel, positions: Sequence[int], names: set[str]) -> list[int]:
    return [each for each in positions if not names.isdisjoint((model.nodes[each].name, *model.nodes[each].output))]


def _outputs_of_stand_ins(convert_partially: Callable[[], Any]) -> set[str]:
    """The error names only the first node of each op."""
    try:
        nodes = convert_partially().get_ordered_ops()
    except Exception:
        reraise_signal_exception()
        return set()  # The fault is one that the frontend cannot go on from.
    stand_ins = (node for node in nodes if node.get_type_name() == "NotSupportedONNXNode")
    return {name for node in stand_ins for output in node.outputs() for name in output.get_names()}
