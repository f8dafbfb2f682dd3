"""A run as a tree, filtered and folded."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import _schema as schema
from .._journal.records import ERROR
from .._journal.spans import EventData, SpanData
from .._settings.grammar import TensorPattern
from .._values import Attributes
from .._values.tensors import matches, tensors_in
from .findings import warnings
from .page import counted, first_line, fit, inert, paint, seconds
from .run import Run, describe_node, is_node, node_in_module

_FOLD_FROM, _KEPT_BEFORE, _KEPT_AFTER = 8, 2, 1
_DEEPEST_INDENT = 30
_PREFIXES = ("", schema.PREFIX, schema.NODE_PREFIX, schema.ARGUMENT_PREFIX, schema.KEYWORD_PREFIX)


@dataclass
class Filter:
    """A span must meet all that is given."""

    errors: bool = False
    node: str | None = None
    where: list[tuple[str, str]] = field(default_factory=list)
    tensor: TensorPattern | None = None

    def __bool__(self) -> bool:
        return self.errors or self.node is not None or bool(self.where) or self.tensor is not None

    def accepts(self, span: SpanData) -> bool:
        if (self.errors and span.status != ERROR) or (self.node is not None and str(span.start.node) != self.node):
            return False
        if not self.where and self.tensor is None:
            return True
        places = [span.attributes, *(event.attributes for event in span.events)]
        if not all(_has(places, key, value) or (key == "name" and span.name == value) for key, value in self.where):
            return False
        return self.tensor is None or _mentions(places, self.tensor)


def _has(places: list[Attributes], key: str, wanted: str) -> bool:
    for value in (place[prefix + key] for place in places for prefix in _PREFIXES if prefix + key in place):
        for item in value if isinstance(value, list) else [value]:
            if str(item) == wanted or (type(item) is bool and str(item).lower() == wanted.lower()):
                return True
    return False


def _mentions(places: list[Attributes], pattern: TensorPattern) -> bool:
    for key, value in (item for place in places for item in place.items()):
        if isinstance(value, str):
            argument = key.removeprefix(schema.ARGUMENT_PREFIX)  # Stands in as the name of a tensor that has none.
            if any(matches(pattern, name or argument, sizes, dtype) for name, sizes, dtype in tensors_in(value)):
                return True
        elif isinstance(value, list) and pattern.shape is None and pattern.dtype is None and pattern.name in value:
            return True
    return False


class Row(NamedTuple):
    depth: int
    span: SpanData | None = None
    event: EventData | None = None
    folded: str = ""


def select(run: Run, wanted: Filter, max_depth: int | None) -> list[tuple[SpanData, int]]:
    """The spans that match, with their ancestors, and the depth of each."""
    shown = _with_ancestors(run, filter(wanted.accepts, run.spans)) if wanted else None
    return [
        (span, depth)
        for span, depth in zip(run.spans, run.depths, strict=True)
        if (shown is None or span.start.span in shown) and (max_depth is None or depth < max_depth)
    ]


def _with_ancestors(run: Run, spans: Any) -> set[bytes]:
    found: set[bytes] = set()
    for span in spans:
        while span is not None and span.start.span not in found:
            found.add(span.start.span)
            span = run.parent(span)
    return found


def rows(
    run: Run, selected: list[tuple[SpanData, int]], wanted: Filter, max_depth: int | None, fold: bool
) -> Iterator[Row]:
    shown = {span.start.span for span, _ in selected}
    notable = [each for each in run.spans if each.status == ERROR or each.end is None] + [
        each.span for each in warnings(run)
    ]
    unhealthy = _with_ancestors(run, notable)

    def level(spans: list[SpanData], events: list[EventData], depth: int) -> Iterator[Row]:
        items = [Row(depth, span) for span in spans if span.start.span in shown] + [
            Row(depth, event=each) for each in events
        ]
        items.sort(key=lambda row: row.span.start.time if row.span else row.event.time if row.event else 0)
        return _folded(run, items, unhealthy) if fold and not wanted else iter(items)

    pending = [level(run.roots, [], 0)]
    while pending:
        row = next(pending[-1], None)
        if row is None:
            pending.pop()
            continue
        yield row
        if row.span and (max_depth is None or row.depth + 1 < max_depth):
            events = row.span.events if not wanted or wanted.accepts(row.span) else []
            pending.append(level(run.children(row.span), events, row.depth + 1))


def _folded(run: Run, items: list[Row], unhealthy: set[bytes]) -> Iterator[Row]:
    quiet: list[Row] = []
    for row in (*items, None):
        if row and not (
            row.span.start.span in unhealthy if row.span else row.event and _event_style(row.event) != "dim"
        ):
            quiet.append(row)
            continue
        if len(quiet) >= _FOLD_FROM:
            hidden = quiet[_KEPT_BEFORE:-_KEPT_AFTER]
            spans = [each.span for each in hidden if each.span]
            parts = [f"{counted(len(spans), 'healthy span')}, {seconds(sum(map(run.seconds, spans)))}"] if spans else []
            parts += [counted(len(hidden) - len(spans), "event")] if len(hidden) > len(spans) else []
            quiet[_KEPT_BEFORE:-_KEPT_AFTER] = [Row(hidden[0].depth, folded=f"… {' and '.join(parts)}")]
        yield from quiet
        quiet = []
        if row:
            yield row


def _event_style(event: EventData) -> str:
    warning = "warning" in (event.own.get(schema.LOG_LEVEL), event.own.get(schema.LEVEL))
    return "bad" if event.is_error or event.running else "warn" if warning else "dim"


def _call(attributes: Attributes) -> str:
    given = [
        f"{key.rpartition('.')[2]}={first_line(value, 60)}"
        for key, value in attributes.items()
        if key.startswith((schema.ARGUMENT_PREFIX, schema.KEYWORD_PREFIX))
    ]
    result = f" -> {first_line(attributes['diag.return'], 60)}" if schema.RETURN in attributes else ""
    return (f"({', '.join(given)})" if given or result else "") + result


def _span_line(run: Run, span: SpanData) -> tuple[str, str | None]:
    node = describe_node(span) if is_node(span) else None
    title = node_in_module(node) if node else span.name
    line = f"{title}  {'open for ' * (span.end is None)}{seconds(run.seconds(span))}"
    if span.status == ERROR:
        verdict = (
            "UNFINISHED" if span.unfinished else f"FAILED {span.get('diag.error.code') or span.get('error.type') or ''}"
        )
        line += f"  {verdict.rstrip()} {(span.unfinished and span.get('diag.exit.signal')) or ''}".rstrip()
    style = (
        "bad" if span.status == ERROR else "warn" if span.end is None or span.get(schema.LEVEL) == "warning" else None
    )
    return f"{line}  {_call(span.own_attributes)}".rstrip(), style


def _event_line(event: EventData) -> str:
    own = event.own
    if event.site:
        state = "  UNFINISHED" if schema.UNFINISHED in own else "  RUNNING" if event.running else ""
        raised = f"  RAISED {own['error.type']}" if schema.ERROR_TYPE in own and not event.running else ""
        return f"step {event.name}{state}{raised}{'  ' * bool(state or raised)}{_call(own)}".rstrip()
    if event.name == "log":
        return f"{own.get('diag.log.level')}: {first_line(own.get('diag.log.message'))}"
    if event.name == "diagnostic":
        return f"{own.get('diag.level')} {own.get('diag.rule.name')}: {first_line(own.get('diag.message'))}"
    if event.name == "exception":
        return f"raised {own.get('exception.type')}: {first_line(own.get('exception.message'))}"
    return event.name


def lines(run: Run, found: Iterator[Row], colour: bool, width: int | None) -> Iterator[str]:
    for row in found:
        text, style = _span_line(run, row.span) if row.span else (row.folded, "dim")
        if row.event:
            text, style = f"- {_event_line(row.event)}", _event_style(row.event)
        deep = f"[{row.depth}] " if row.depth > _DEEPEST_INDENT else ""
        line = "  " * min(row.depth, _DEEPEST_INDENT) + deep + inert(text)
        yield paint(fit(line, width), style, colour)


def describe_span(run: Run, span: SpanData, depth: int) -> dict[str, Any]:
    parent = run.parent(span)
    return {
        "trace_id": span.start.trace.hex(),
        "span_id": span.start.span.hex(),
        "parent_id": parent and parent.start.span.hex(),
        "depth": depth,
        "name": span.name,
        "start_ns": span.start.time,
        "end_ns": span.end,
        "status": "open" if span.end is None else "error" if span.status == ERROR else "ok",
        "message": span.message,
        "attributes": span.attributes,
        "events": [{"name": each.name, "time_ns": each.time, "attributes": each.attributes} for each in span.events],
        "links": [link.target.hex() for link in span.links],
    }
