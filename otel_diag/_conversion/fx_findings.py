"""Finds the nodes of an FX graph that a tool cannot convert, or was working on when it failed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._base.own_imports import own_imports
from .._graph.fx import call_of, calls_in, describe, graph_of, origin_of
from .._source.locations import owner_of
from .._source.tracebacks import frames_raised_through
from .findings import Blocker, inferred_from, ops_by_line, variables_in
from .spans import finding_span, stage

# torch's interpreters and passes all give one of these names to the node that they are at.
_NODE_VARIABLES = ("node", "n")


def blockers_in(graph: Any, reason_for: Callable[[Any], str | None], besides: Any = None) -> Iterator[Blocker]:
    """The nodes for which `reason_for` gives a reason, but for the node `besides`, which has failed already."""
    reported = [besides] if besides is not None else []
    for fx_node, index in calls_in(graph).items():
        if (reason := reason_for(fx_node)) and not any(_is_from_same_call(fx_node, each) for each in reported):
            reported.append(fx_node)
            yield Blocker(describe(fx_node, index), reason)


def _is_from_same_call(fx_node: Any, other: Any) -> bool:
    """One call in the model may have become several nodes, and is one thing to change."""
    stack = fx_node.meta.get("stack_trace")
    # The checks of sizes that torch adds after a call have its stack too.
    is_check = type(fx_node.meta.get("val")).__name__ in ("NoneType", "SymBool", "SymInt")
    is_told_apart = not fx_node.meta.get("torch_fn") and fx_node.target != other.target
    is_alike = (call_of(fx_node) == call_of(other) and not is_told_apart) or (
        is_check and stack == other.meta.get("stack_trace")
    )
    return fx_node is other or (bool(stack) and is_alike)


def fail_at_fx_node(error: BaseException) -> bool:
    """Records an exception as the failure of the node that was being worked on, if its stack shows one."""
    fx_node = next(filter(_is_call_in_model, variables_in(error, *_NODE_VARIABLES)), None)
    if fx_node is None:
        return False
    node = graph_of(fx_node.graph).node_for(fx_node).detailed()
    if partners := [describe(each, each.name) for each in _passed_together_with(fx_node, error)]:
        remark = "the pass was working on other nodes too, so the fault may be in:"
        node = node._replace(remarks=[*node.remarks, remark, *ops_by_line(partners)])
    if _is_only_in_programs_frames(fx_node, error):
        node = node._replace(remarks=[*node.remarks, inferred_from("a variable of your own pass")])
    with finding_span(node) as span:
        span.fail(error, exception=error)
    return True


def _is_call_in_model(value: Any) -> bool:
    """Whether a value is an FX node that calls something, and has a stack that leads to its line."""
    is_node = type(value) is sys.modules["torch.fx"].Node
    return is_node and value.op.startswith("call_") and bool(value.meta.get("stack_trace"))


def _passed_together_with(fx_node: Any, error: BaseException) -> Iterator[Any]:
    """The nodes of other lines that a failed function was given along with this one, as when two ops are fused."""
    with own_imports:
        import inspect

    origin = origin_of(fx_node)
    for frame in frames_raised_through(error):
        parameters, _, _, variables = inspect.getargvalues(frame)
        calls = list(filter(_is_call_in_model, map(variables.get, parameters)))
        if fx_node in calls:
            yield from (each for each in calls if origin_of(each) != origin)


def _is_only_in_programs_frames(fx_node: Any, error: BaseException) -> bool:
    """A variable in the program's own pass may be left over from a loop that had ended before the failure."""
    frames = frames_raised_through(error)
    holders = [frame for frame in frames if any(frame.f_locals.get(name) is fx_node for name in _NODE_VARIABLES)]
    return all(owner_of(frame.f_code.co_filename) != "tool" for frame in holders)


fx_pass = stage(lambda graph_pass: type(graph_pass).__name__, fail_at_fx_node)
fx_pass.__doc__ = "A hook for `wrap` that records each call of an FX pass, under the name of the pass's class."
