"""Records diagnostics in the trace, as spans or as events. Ours and torch's own are treated alike."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base.guard import log_internal_error
from .._tracing.api import innermost_open_span, open_block
from .._values import Attributes
from .._values.printing import printed
from .._values.text import label
from ._markdown import SIGNATURE_HEADING

if TYPE_CHECKING:
    from .._record.span import Span

# The span of each diagnostic in flight, by the diagnostic's `id()`. It is None if no span is being recorded.
span_by_diagnostic: dict[int, Span | None] = {}

# This attribute marks a diagnostic that has had a span, so that storing it afterwards does not add an event too.
_HAD_SPAN = "_otel_diag_had_span"
_MAX_TAGS = 64


def rule_attributes(rule: Any, level: Any) -> Attributes:
    """The attributes of a diagnostic that are known before it exists."""
    return {
        schema.RULE_ID: label(printed(rule.id)),
        schema.RULE_NAME: label(printed(rule.name)),
        schema.LEVEL: level.name.lower(),
        schema.REPORTED: True,
    }


def _diagnostic_attributes(span: Span, diagnostic: Any, generated_text: str = "") -> Attributes:
    """`generated_text` is the part of the additional message that `diagnose_call` wrote, which is left out."""
    capture = span.recorder.capture
    rule = diagnostic.rule
    attributes = rule_attributes(rule, diagnostic.level)
    attributes[schema.MESSAGE] = capture.message(diagnostic.message or rule.message_default_template)
    if diagnostic.tags:
        tags = (each.value if isinstance(each, enum.Enum) else each for each in diagnostic.tags[:_MAX_TAGS])
        attributes[schema.TAGS] = list(map(capture.name, tags))
    additional_message = getattr(diagnostic, "additional_message", None)
    if additional_message and additional_message != generated_text:
        details = str(additional_message)
        if generated_text:
            details = details.replace(f"{generated_text}\n", "").replace(generated_text, "")
        # If a modifier has edited the generated text, that is still here, and may hold values that the settings hide.
        details = details.partition(SIGNATURE_HEADING)[0].strip()
        if details:
            attributes[schema.DETAILS] = capture.text(details)
    return attributes


def record_outcome(span: Span, diagnostic: Any, *, generated_text: str = "", is_reported: bool = True) -> None:
    """Updates a span to the final state of its diagnostic. A reported diagnostic of level ERROR fails the span."""
    try:
        attributes = _diagnostic_attributes(span, diagnostic, generated_text)
        attributes[schema.REPORTED] = is_reported
        from_callsite = span.site.attributes
        changed = {key: value for key, value in attributes.items() if from_callsite.get(key) != value}
        if changed:
            span.set(changed)
        if is_reported and attributes[schema.LEVEL] == "error" and not span.has_failed:
            span.fail(attributes[schema.MESSAGE], error_type=str(attributes[schema.RULE_NAME]))
    except Exception:
        log_internal_error("recording a diagnostic")


def record_as_event(diagnostic: Any) -> None:
    """Adds a diagnostic to the innermost open span as an event, unless it has or has had a span of its own."""
    try:
        span = None if id(diagnostic) in span_by_diagnostic else innermost_open_span()
        if span is None or getattr(diagnostic, _HAD_SPAN, False):
            return
        attributes = _diagnostic_attributes(span, diagnostic)
        span.event(schema.DIAGNOSTIC_EVENT, attributes, time_ns())
        if attributes[schema.LEVEL] == "error":
            span.fail(attributes[schema.MESSAGE], error_type=str(attributes[schema.RULE_NAME]))
    except Exception:
        log_internal_error("recording a diagnostic")


@contextmanager
def record_as_span(diagnostic: Any) -> Iterator[Span | None]:
    """Keeps a span open while a diagnostic is in flight, unless `diagnose_call` has opened one for it."""
    if id(diagnostic) in span_by_diagnostic:
        yield None
        return
    span = _open_span(diagnostic)
    span_by_diagnostic[id(diagnostic)] = span
    try:
        yield span
    except BaseException as error:
        if span is not None:
            span.record_leaving(error)
        raise
    finally:
        del span_by_diagnostic[id(diagnostic)]
        if span is not None:
            record_outcome(span, diagnostic)
            span.finish()


def _open_span(diagnostic: Any) -> Span | None:
    span = None
    try:
        setattr(diagnostic, _HAD_SPAN, True)
        span = open_block(diagnostic.rule.name, schema.KIND_CALL)
        if span is not None:
            span.set(_diagnostic_attributes(span, diagnostic))
    except Exception:
        log_internal_error("recording a diagnostic")
    return span
