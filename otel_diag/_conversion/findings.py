"""Leads a tool's exception to the nodes that caused it, and records the others that would stop the conversion next."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _schema as schema
from .._codec import replace, to_json
from .._graph.node import Node
from .._source.locations import short_path, text_of
from .._source.origin import Origin
from .._source.tracebacks import entries_of, frames_raised_through
from .._values.static import instance_dict
from .clues import Clue, resolve
from .replay import latest_suspects
from .spans import UNSUPPORTED_OPERATOR, current_span, finding_span, logging_own_errors

_MAX_LINES_NAMED = 8
_MAX_BLOCKERS_DRAWN = 32
_MAX_SUSPECTS_DRAWN = 3


class Blocker(NamedTuple):
    """A node that a tool cannot convert, with the reason."""

    node: Node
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
    for number, (node, reason, code) in enumerate(blockers):
        described = node.detailed() if number < _MAX_BLOCKERS_DRAWN else node.detailed().detached()
        with finding_span(described, is_suspect=False) as span:
            span.set(**{mark: True})
            span.fail_without_stack(reason, code)


def fail_at_suspects(error: BaseException, suspects: Sequence[Node], basis: str) -> bool:
    """Records a late failure, whose node is inferred. `basis` says from what, as in `the name in the error`.

    Of several suspects none is blamed, and only a line that they all share is stated. Returns False if there are none.
    """
    suspects = list({(each.id, each.name, each.origin): each for each in suspects}.values())
    if len(suspects) == 1:
        node = suspects[0].detailed()
        with finding_span(node._replace(remarks=[*node.remarks, inferred_from(basis)])) as span:
            span.fail(error, exception=error)
    elif suspects:
        described = [each.detailed() if each.origin == Origin() else each for each in suspects]
        latest_suspects.extend(each.detached() for each in described)
        list_suspects(described, f"judging by {basis}, it is one of these:")
    return bool(suspects)


def inferred_from(basis: str) -> str:
    return f"the node is inferred from {basis}"


def list_suspects(suspects: list[Node], heading: str) -> None:
    """Records them on the current span."""
    span = current_span()
    span.set_list(schema.REMARKS, [heading, *ops_by_line(suspects)])
    span.set_list(schema.ERROR_SUSPECTS, map(_as_json, suspects))
    span.set_surroundings(each.detailed() for each in suspects[:_MAX_SUSPECTS_DRAWN])
    origin = suspects[0].origin
    if origin.source and all(each.origin.source == origin.source for each in suspects):
        has_one_module = all(each.origin.module == origin.module for each in suspects)
        span.set_origin(origin if has_one_module else replace(origin, module=None))
        span.set(**{schema.ERROR_CERTAINTY: schema.INFERRED})


def _as_json(node: Node) -> str:
    fields = {
        "id": node.id,
        "op": node.op,
        "name": node.name,
        "module": node.origin.module,
        "source": node.origin.source,
    }
    return to_json(fields).decode()


def fail_at_clues(error: BaseException, clues: Iterable[Clue], nodes: Sequence[Node]) -> bool:
    """Records a failure at the nodes that fit the first clue which fits any. Returns False if no clue does."""
    clue, suspects = resolve(clues, nodes)
    return clue is not None and fail_at_suspects(error, suspects, clue.basis)


def ops_by_line(nodes: Iterable[Node]) -> list[str]:
    """A remark for each line of the model that these nodes come from, with their ops and the line's text."""
    ops: dict[tuple[str, str], list[str]] = {}
    for node in nodes:
        ops.setdefault((_place_of(node), node.origin.source_text or ""), []).append(node.op or "a node")
    remarks = [f"{_counted(names)} at {place}   {text}".rstrip() for (place, text), names in ops.items()]
    left_out = len(remarks) - _MAX_LINES_NAMED
    return [*remarks[:_MAX_LINES_NAMED], f"and {left_out:,} more"] if left_out > 0 else remarks


def _counted(ops: list[str]) -> str:
    return ", ".join(op if count == 1 else f"{count} x {op}" for op, count in Counter(ops).items())


def _place_of(node: Node) -> str:
    return short_path(node.origin.source) if node.origin.source else node.origin.module or f"node {node.id}"


def variables_in(error: BaseException, *names: str) -> Iterator[Any]:
    """The values of these local variables in the frames that an exception has left, innermost first."""
    for frame in reversed(list(frames_raised_through(error))):
        variables = frame.f_locals
        yield from (variables[name] for name in names if name in variables)


def objects_in_failed_calls(error: BaseException) -> Iterator[list[object]]:
    """For each frame that an exception has left, innermost first: `self`, and the objects and strings on its line."""
    for entry in reversed(list(entries_of(error))):
        frame = entry.tb_frame
        line = text_of((frame.f_code.co_filename, entry.tb_lineno, ""))
        found: list[object] = [text for _, text in re.findall(r"""(["'])(.+?)\1""", line)]
        for chain in ("self", *re.findall(r"(?<![\w.])\w+(?:\.\w+)*", line)):
            name, *attributes = chain.split(".")
            found.append(frame.f_locals.get(name, frame.f_globals.get(name)))
            for attribute in attributes:
                found.append(instance_dict(found[-1]).get(attribute))
        yield found
