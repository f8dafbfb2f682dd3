"""How a diagnostic appears in the trace. Ours and torch's own are treated alike."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._guard import log_internal_error
from .._tracing.api import innermost_open_span, open_block
from .._values import Attributes
from .._values.printing import printed
from .._values.text import label

if TYPE_CHECKING:
    from .._record.span import Span

# The diagnostics in flight, by id, with the span of each that has one.
in_flight: dict[int, Span | None] = {}
_SHOWN = "_otel_diag_had_span"
_GENERATED = "### Function Signature "


def rule_attributes(rule: Any, level: Any) -> Attributes:
    return {
        schema.RULE_ID: label(printed(rule.id)),
        schema.RULE_NAME: label(printed(rule.name)),
        schema.LEVEL: level.name.lower(),
        schema.REPORTED: True,
    }


def _describe(span: Span, diagnostic: Any, generated: str = "") -> Attributes:
    capture, rule = span.recorder.capture, diagnostic.rule
    found = rule_attributes(rule, diagnostic.level)
    found[schema.MESSAGE] = capture.message(diagnostic.message or rule.message_default_template)
    if diagnostic.tags:
        tags = (each.value if isinstance(each, enum.Enum) else each for each in diagnostic.tags[:64])
        found[schema.TAGS] = [label(printed(each)) for each in tags]
    details = getattr(diagnostic, "additional_message", None)
    if details and details != generated:
        # What a modifier has left of the generated text may hold values that the settings hide.
        own = str(details).replace(f"{generated}\n", "").replace(generated, "") if generated else str(details)
        if own := own.partition(_GENERATED)[0].strip():
            found[schema.DETAILS] = capture.text(own)
    return found


def conclude(span: Span, diagnostic: Any, *, generated: str = "", reported: bool = True) -> None:
    """Shows the diagnostic as it has been left."""
    try:
        found = _describe(span, diagnostic, generated)
        found[schema.REPORTED] = reported
        known = span.site.attributes
        if changed := {key: value for key, value in found.items() if known.get(key) != value}:
            span.set(changed)
        if reported and found[schema.LEVEL] == "error" and not span.has_failed:
            span.fail(found[schema.MESSAGE], error_type=str(found[schema.RULE_NAME]))
    except Exception:
        log_internal_error("recording a diagnostic")


def added(diagnostic: Any) -> None:
    """A diagnostic that has no span of its own is an event."""
    try:
        span = innermost_open_span()
        if span is not None and id(diagnostic) not in in_flight and not getattr(diagnostic, _SHOWN, False):
            found = _describe(span, diagnostic)
            span.event(schema.DIAGNOSTIC_EVENT, found, time_ns())
            if found[schema.LEVEL] == "error":
                span.fail(found[schema.MESSAGE], error_type=str(found[schema.RULE_NAME]))
    except Exception:
        log_internal_error("recording a diagnostic")


def _open(diagnostic: Any) -> Span | None:
    span = None
    try:
        setattr(diagnostic, _SHOWN, True)
        span = open_block(diagnostic.rule.name, schema.KIND_CALL)
        if span is not None:
            span.set(_describe(span, diagnostic))
    except Exception:
        log_internal_error("recording a diagnostic")
    return span


@contextmanager
def span_of(diagnostic: Any) -> Iterator[Span | None]:
    """A span while a diagnostic is in flight, unless `diagnose_call` has made one for it."""
    if id(diagnostic) in in_flight:
        yield None
        return
    span = in_flight[id(diagnostic)] = _open(diagnostic)
    try:
        yield span
    except BaseException as error:
        if span is not None:
            span.record_leaving(error)
        raise
    finally:
        del in_flight[id(diagnostic)]
        if span is not None:
            conclude(span, diagnostic)
            span.finish()
