"""Leads a tool's exception to the nodes that caused it, and records the others that would stop the conversion next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _schema as schema
from .._source.locations import short_path
from .._source.tracebacks import frames_raised_through
from .spans import UNSUPPORTED_OPERATOR, ModelNode, current_span, finding_span, logging_own_errors

_MAX_LINES_NAMED = 8


class Blocker(NamedTuple):
    """A node that a tool cannot convert, with the reason."""

    node: ModelNode
    reason: str
    code: str | None = UNSUPPORTED_OPERATOR


def report_blockers(blockers: Iterable[Blocker]) -> None:
    """Records the nodes at which a conversion that has failed would fail next."""
    if current_span():
        with logging_own_errors("looking for further blockers"):
            _record(blockers, schema.NOT_REACHED)


def fail_at_blockers(error: BaseException, blockers: Iterable[Blocker]) -> bool:
    """For an exception that is about all of these nodes at once. Returns False if there are none."""
    others = iter(blockers)
    first = next(others, None)
    if first is None:
        return False
    with finding_span(first.node) as span:
        span.fail(first.reason, first.code, exception=error)
    _record((each._replace(code=each.code or type(error).__name__) for each in others), schema.BLOCKS_TOO)
    return True


def _record(blockers: Iterable[Blocker], mark: str) -> None:
    for node, reason, code in blockers:
        with finding_span(node) as span:
            span.set(**{mark: True})
            span.fail_without_stack(reason, code)


def fail_at_suspects(error: BaseException, suspects: Sequence[ModelNode], basis: str) -> bool:
    """For a late failure, whose node can only be inferred. `basis` says from what, as in `the name in the error`.

    Only what the suspects have in common is stated as a fact. Returns False if there are none.
    """
    if not suspects:
        return False
    first = suspects[0]
    # Nodes that have no line have nothing in common.
    if len({each.origin.source or each.id for each in suspects}) > 1:
        current_span().set_list(schema.REMARKS, [f"judging by {basis}, it is one of these:", *ops_by_line(suspects)])
        return True
    if all(each.op == first.op for each in suspects):
        with finding_span(first) as span:
            span.set_list(schema.REMARKS, [f"the node is inferred from {basis}"])
            span.fail(error, exception=error)
    else:
        span = current_span()
        span.set_origin(first.origin)
        span.set_list(schema.REMARKS, [f"the line is inferred from {basis}"])
        span.fail(error, exception=error)
    return True


def ops_by_line(nodes: Iterable[ModelNode]) -> list[str]:
    """A remark for each line of the model that these nodes come from, with their ops and the line's text."""
    ops: dict[tuple[str, str], list[str]] = {}
    for node in nodes:
        ops.setdefault((_place_of(node), node.origin.source_text or ""), []).append(node.op or "a node")
    remarks = [
        f"{', '.join(dict.fromkeys(names))} at {place}   {text}".rstrip() for (place, text), names in ops.items()
    ]
    left_out = len(remarks) - _MAX_LINES_NAMED
    return [*remarks[:_MAX_LINES_NAMED], f"and {left_out:,} more"] if left_out > 0 else remarks


def _place_of(node: ModelNode) -> str:
    return short_path(node.origin.source) if node.origin.source else node.origin.module or f"node {node.id}"


def variables_in(error: BaseException, *names: str) -> Iterator[Any]:
    """The values of these local variables in the frames that an exception has left, innermost first."""
    for frame in reversed(list(frames_raised_through(error))):
        variables = frame.f_locals
        yield from (variables[name] for name in names if name in variables)
