"""Records failures. Each has one origin, the span with its `exception` event, and fails every span that it leaves."""

from __future__ import annotations

import enum
import sys
from time import time_ns

from .. import _schema as schema
from .._journal import records
from .._source.headline import STATED_FAILURE, cause_line, error_summary
from .._source.locations import Frame
from .._source.suggestion import suggested_name
from .._source.tracebacks import fields_of_error, message_of
from .._values import Attributes
from .._values.capture import Capture
from .._values.printing import printed
from .._values.static import full_name
from .._values.text import label
from . import conversions
from .argument_paths import record_argument_paths
from .base_span import BaseSpan, RootFailures
from .callsite import Callsite
from .explanation import Known, exception_attributes
from .failure_tracker import Failure, FailureTracker

_ENDS_OF_ITERATION = (StopIteration, StopAsyncIteration)

# The exceptions that have left a local root. One of them may go on to end the process.
_escaped: FailureTracker[BaseSpan] = FailureTracker()


def is_failure(error: BaseException, site: Callsite) -> bool:
    """False for the exceptions that only steer a program, such as `sys.exit(0)` or the end of an iterator."""
    if isinstance(error, SystemExit):
        return not (error.code is None or (isinstance(error.code, int) and error.code == 0))
    if isinstance(error, _ENDS_OF_ITERATION):
        return not site.stops_iteration
    return not isinstance(error, GeneratorExit)


def code_attributes(capture: Capture, code: object) -> Attributes:
    """The attributes of an error code, which is an Enum member, a number or text."""
    if code is None:
        return {}
    name = code.name if isinstance(code, enum.Enum) else code
    number = code.value if isinstance(code, enum.Enum) else code
    attributes: Attributes = {schema.ERROR_CODE: capture.name(name)}
    if type(number) is int and abs(number) < 2**63:
        attributes[schema.ERROR_NUMBER] = number
    return attributes


def record_stated_failure(
    span: BaseSpan,
    message: object,
    code: object,
    error: BaseException | None,
    error_type: str,
    frames: list[Frame] | None,
) -> None:
    """Records a failure that the program states itself. It fails the nearest node even if the program goes on."""
    whole_text = printed(message)
    codes = code_attributes(span.recorder.capture, code)
    if error is not None:
        error_type = full_name(type(error))
    error_type = label(error_type or str(codes.get(schema.ERROR_CODE, STATED_FAILURE)))

    failure = _recognise(span, error) if error is not None else None
    if failure is None:
        failure = _begin_failure(span, error, error_type, whole_text, codes, frames)
    text = span.recorder.capture.text(whole_text)
    _mark_failed(span, failure, error_type, text)
    node = _nearest_node(span)
    if node is not None and node.is_open:
        _mark_failed(node, failure, error_type, text)

    tracker = _root_failures(span).tracker
    if error is not None:
        tracker.remember(error, failure, span)
    # `except X: fail(...); raise` is one failure, so the exception being handled is remembered too.
    # A failure that comes without a stack was only found on the occasion of that exception.
    handled = None if frames == [] else sys.exc_info()[1]
    if handled is not None and handled is not error and _recognise(span, handled) is None:
        tracker.remember(handled, failure, span)


def record_exception_leaving(span: BaseSpan, error: BaseException) -> None:
    """Fails a span that an exception is leaving. The first span that it leaves is its origin."""
    if not is_failure(error, span.site):
        return
    error_type = label(full_name(type(error)))
    message = _message(error)
    failure = _recognise(span, error)
    if failure is None:
        failure = _begin_failure(span, error, error_type, message, _codes_of(span, error))
        if failure.code:
            _mark_place(span, failure)
    else:
        _mark_failed(span, failure, error_type, span.recorder.capture.text(message) or error_type)

    root_failures = _root_failures(span)
    if span.call_arguments is not None:
        root_failures.path_seconds_left -= record_argument_paths(span, root_failures.path_seconds_left)
    if span.root is None:
        span.write((records.ESCAPE, span.span_id, failure.origin_id, failure.number))
        _escaped.remember(error, failure, None)
    else:
        root_failures.tracker.remember(error, failure, span)


def escaped_failure(error: BaseException) -> Failure | None:
    """The failure that an exception continues, after that has left the outermost span."""
    return _escaped.recognise(error, lambda _: True, through_handlers=True)


def note_copy_of_escaped(original_id: int, copy: BaseException) -> None:
    """Lets `escaped_failure` recognise an exception that has the `args` of one that has been freed."""
    _escaped.alias(original_id, copy)


def forget_escaped() -> None:
    """For the start of a test or a cell, whose exceptions continue none of an earlier one."""
    _escaped.clear()


def record_late_exception(span: BaseSpan, error: BaseException, frames: list[Frame] | None = None) -> Failure:
    """Fails a span that an exception did not leave by itself, such as that of a test which pytest found to fail."""
    error_type = label(full_name(type(error)))
    message = _message(error)
    failure = escaped_failure(error) or _recognise(span, error)
    if failure is None:
        failure = _begin_failure(span, error, error_type, message, _codes_of(span, error), frames)
    _mark_failed(span, failure, error_type, span.recorder.capture.text(message) or error_type)
    _escaped.remember(error, failure, None)
    return failure


def record_uncaught_in(span: BaseSpan, error: BaseException, frames: list[Frame] | None) -> Failure:
    """Fails a span that is still open when an exception ends the process, which may have come from inside it."""
    failure = _recognise(span, error) or record_late_exception(span, error, frames)
    # The span may yet be closed with this exception, and that is no second failure.
    _root_failures(span).tracker.remember(error, failure, span)
    return failure


def recorded_failure(error: BaseException, open_span: BaseSpan | None) -> Failure | None:
    return escaped_failure(error) or (_recognise(open_span, error) if open_span else None)


def describe_exception(capture: Capture, error: BaseException, frames: list[Frame] | None = None) -> Attributes:
    """The attributes of an `exception` event, for an exception outside any node."""
    error_type = label(full_name(type(error)))
    return exception_attributes(capture, error, error_type, _message(error), Known(frames=frames))


def record_described_exception(span: BaseSpan, attributes: Attributes) -> None:
    """Fails a span with an exception that another process has described."""
    _add_failure(span, _nearest_node(span), attributes, {})


def describe_uncaught(
    capture: Capture, error: BaseException, failure: Failure | None, frames: list[Frame] | None
) -> Attributes:
    """The journal's note on the exception that ends the process, which may be a wrapper around `failure`."""
    note = describe_exception(capture, error, frames)
    note["type"] = note[schema.EXCEPTION_TYPE]
    note["origin"] = failure.origin_id.hex() if failure else ""
    note["index"] = failure.number if failure else 0
    if name := suggested_name(error):
        note["suggestion"] = capture.name(name)
    return note


def _message(error: BaseException) -> str:
    """The whole message, which has not been redacted yet."""
    has_bare_code = isinstance(error, SystemExit) and isinstance(error.code, int)
    return f"exit code {printed(error)}" if has_bare_code else message_of(error)


def _codes_of(span: BaseSpan, error: BaseException) -> Attributes:
    code = fields_of_error(error).get("error_code")
    return code_attributes(span.recorder.capture, code) if isinstance(code, enum.Enum) else {}


def _root_failures(span: BaseSpan) -> RootFailures:
    root = span.root or span
    if root.root_failures is None:
        root.root_failures = RootFailures()
    return root.root_failures


def _recognise(span: BaseSpan, error: BaseException) -> Failure | None:
    def is_inside_span(seen_in: BaseSpan | None) -> bool:
        while seen_in is not None and seen_in is not span:
            seen_in = seen_in.enclosing
        return seen_in is span

    tracker = _root_failures(span).tracker
    if span.has_yielded:
        return tracker.recognise(error, lambda _: True) or _escaped.recognise(error, lambda _: True)
    return tracker.recognise(error, is_inside_span)


def _nearest_node(span: BaseSpan | None) -> BaseSpan | None:
    while span is not None and not span.is_node:
        span = span.enclosing
    return span


def _begin_failure(
    span: BaseSpan,
    error: BaseException | None,
    error_type: str,
    message: str,
    codes: Attributes,
    frames: list[Frame] | None = None,
) -> Failure:
    """Makes `span` the origin of a new failure. `message` is not redacted yet."""
    node = _nearest_node(span)
    lines = span if span.source or node is None else node
    known = Known(lines.source, lines.caller, span.node_id is not None, frames, lines.source_text)
    attributes = exception_attributes(span.recorder.capture, error, error_type, message, known)
    return _add_failure(span, node, attributes, codes)


def _add_failure(span: BaseSpan, node: BaseSpan | None, attributes: Attributes, codes: Attributes) -> Failure:
    """Writes the `exception` event with these attributes, fails the span, and counts the failure on the root."""
    source = attributes.get(schema.SOURCE) or span.source or (node and node.source)
    error_type = str(attributes[schema.EXCEPTION_TYPE])
    message = str(attributes[schema.EXCEPTION_MESSAGE])
    text = str(attributes.get(schema.ERROR_MESSAGE, message))
    code = codes.get(schema.ERROR_CODE)
    cause = cause_line(error_type, text, code, attributes.get(schema.ERROR_CAUSES))
    summary = error_summary(span.node_id, node and node.op, source, cause, code)
    tags: Attributes = {schema.ERROR_KIND: code or error_type}
    if node is not None:
        tags[schema.ERROR_CERTAINTY] = node.certainty
    if node is not None and node.op:
        tags[schema.ERROR_OP] = str(node.op)
    if conversion := conversions.note_failure(span, error_type):
        tags[schema.CONVERSION] = conversion
    failure = Failure(span.span_id, span.failures_begun_here, codes, node.span_id if node else None, summary, tags)
    span.failures_begun_here += 1
    span.event(schema.EXCEPTION_EVENT, {**attributes, **codes, schema.ERROR_ORIGIN: True, **tags}, time_ns())
    # A span keeps the tags of its first failure. Each event has its own, which Jaeger searches too.
    if failure.number == 0:
        span.set_failed(error_type, message or error_type, {schema.ERROR_ORIGIN: True, **_first_marks(span, failure)})
    if span.journal is not None:
        span.journal.failures += 1

    root_failures = _root_failures(span)
    root_failures.count += 1
    totals: Attributes = {schema.ERROR_COUNT: root_failures.count}
    if codes and not root_failures.has_code:
        root_failures.has_code = True
        totals[schema.ERROR_FIRST_CODE] = codes[schema.ERROR_CODE]
    root = span.root or span
    if root.is_open:
        root.set(totals)
    return failure


def _mark_failed(span: BaseSpan, failure: Failure, error_type: str, message: str) -> None:
    span.set_failed(error_type, message)
    _mark_place(span, failure)


def _mark_place(span: BaseSpan, failure: Failure) -> None:
    """Only the origin and its node get the summary and the code, so that a search finds the place and not the path."""
    has_both = span.has_error_summary and (span.has_error_code or not failure.code)
    if not has_both and span.span_id in (failure.origin_id, failure.node_id):
        marks = _first_marks(span, failure)
        if failure.code and not span.has_error_code:
            span.has_error_code = True
            marks |= failure.code
        if marks:
            span.set(marks)


def _first_marks(span: BaseSpan, failure: Failure) -> Attributes:
    """A span keeps the summary and the tags of its first failure, as it does the status."""
    if span.has_error_summary:
        return {}
    span.has_error_summary = True
    return {schema.ERROR_SUMMARY: failure.summary, **failure.tags}
