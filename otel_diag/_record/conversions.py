"""Gives each conversion a name and an outcome. A conversion inside another is a part of that one."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _schema as schema
from .._values.conversion_names import ConversionStart

if TYPE_CHECKING:
    from .base_span import BaseSpan


def span_with_conversion(span: BaseSpan | None) -> BaseSpan | None:
    """The conversion's span, or else the local root that knows of a conversion in another process."""
    while span is not None and span.conversion is None:
        span = span.enclosing
    return span


def running_conversion(span: BaseSpan | None) -> str | None:
    """The name of the conversion that `span` is in. A thread that outlives a conversion is in it no longer."""
    holder = span_with_conversion(span)
    return holder.conversion if holder is not None and (holder.is_open or holder.is_remote) else None


def begin(span: BaseSpan, model: str, earlier: ConversionStart | None, file: str | None) -> None:
    """Makes `span` a conversion of this model, or the next part of an earlier one, unless it is inside one."""
    if span_with_conversion(span) is not None:
        return
    if earlier is not None and earlier.recorder_id == id(span.recorder):
        span.conversion_start = earlier
        span.set({schema.CONVERSION_CONTINUES: earlier.span_id.hex()})
    else:
        model = span.recorder.capture.name(model)
        span.conversion_start = ConversionStart(
            span.recorder.conversion_names.name_for(model), model, span.span_id, id(span.recorder)
        )
        if file:
            span.set({schema.CONVERSION_PATH: span.recorder.capture.text(file)})
    span.conversion = span.conversion_start.name
    span.outcome = schema.OUTCOME_OK
    span.set({schema.CONVERSION: span.conversion, schema.CONVERSION_MODEL: span.conversion_start.model})


def note_failure(span: BaseSpan, error_type: str) -> str | None:
    """Fails the conversion that `span` is in, if it is in any, and returns its name."""
    holder = span_with_conversion(span)
    if holder is None:
        return None
    if holder.outcome is not None and holder.is_open:
        holder.outcome = schema.OUTCOME_INTERRUPTED if error_type == "KeyboardInterrupt" else schema.OUTCOME_FAILED
    return holder.conversion


def end(span: BaseSpan) -> None:
    """Records the outcome of a conversion's span that is about to end."""
    has_failed_unseen = span.has_failed and span.outcome == schema.OUTCOME_OK
    span.set({schema.OUTCOME: schema.OUTCOME_FAILED if has_failed_unseen else str(span.outcome)})
