"""The line of text that stands for one span or event in a tree."""

from __future__ import annotations

from typing import NamedTuple

from ... import _schema as schema
from ..._journal import records
from ..._journal.spans import EventData, SpanData
from ..._source.headline import one_line
from ..._values import Attributes
from ..reading.span_facts import RecordedNode, is_node
from ..text.page import Style
from ..text.wording import duration, first_line

_MAX_VALUE_LENGTH = 60


class Line(NamedTuple):
    """A line's text and its style, before it is indented."""

    text: str
    style: Style | None


def span_line(span: SpanData, seconds: float) -> Line:
    title = RecordedNode.of(span).label_with_module if is_node(span) else span.name
    time = f"open for {duration(seconds)}" if span.end is None else duration(seconds)
    text = _columns(title, time, _verdict(span), _arguments_and_result(span.own_attributes))
    if span.status == records.ERROR:
        return Line(text, "bad")
    is_warning = span.end is None or span.get(schema.LEVEL) == "warning"
    return Line(text, "warn" if is_warning else None)


def event_line(event: EventData) -> Line:
    return Line(f"- {_event_text(event)}", event_style(event))


def event_style(event: EventData) -> Style:
    if event.is_error or event.running:
        return "bad"
    levels = (event.own.get(schema.LOG_LEVEL), event.own.get(schema.LEVEL))
    return "warn" if "warning" in levels else "dim"


def _columns(*parts: str) -> str:
    return "  ".join(filter(None, parts))


def _verdict(span: SpanData) -> str:
    if span.status != records.ERROR:
        return ""
    if span.unfinished:
        return f"UNFINISHED {span.get(schema.EXIT_SIGNAL) or ''}".rstrip()
    return f"FAILED {span.get(schema.ERROR_CODE) or span.get(schema.ERROR_TYPE) or ''}".rstrip()


def _arguments_and_result(attributes: Attributes) -> str:
    arguments = ", ".join(
        f"{key.rpartition('.')[2]}={first_line(value, _MAX_VALUE_LENGTH)}"
        for key, value in attributes.items()
        if key.startswith((schema.ARGUMENT_PREFIX, schema.KEYWORD_PREFIX))
    )
    if schema.RETURN in attributes:
        return f"({arguments}) -> {first_line(attributes[schema.RETURN], _MAX_VALUE_LENGTH)}"
    return f"({arguments})" if arguments else ""


def _event_text(event: EventData) -> str:
    own = event.own
    if event.site:
        state = _step_state(event)
        call = _arguments_and_result(own)
        return _columns(f"step {event.name}", state, call) if state else f"step {event.name}{call}"
    if event.name == schema.LOG_EVENT:
        return f"{own.get(schema.LOG_LEVEL)}: {first_line(own.get(schema.LOG_MESSAGE))}"
    if event.name == schema.DIAGNOSTIC_EVENT:
        return f"{own.get(schema.LEVEL)} {own.get(schema.RULE_NAME)}: {first_line(own.get(schema.MESSAGE))}"
    if event.name == schema.EXCEPTION_EVENT:
        return f"raised {own.get(schema.EXCEPTION_TYPE)}: {one_line(str(own.get(schema.EXCEPTION_MESSAGE)))}"
    return event.name


def _step_state(step: EventData) -> str:
    if schema.UNFINISHED in step.own:
        return "UNFINISHED"
    if step.running:
        return "RUNNING"
    return f"RAISED {step.own[schema.ERROR_TYPE]}" if schema.ERROR_TYPE in step.own else ""
