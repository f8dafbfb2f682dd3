"""Records failures. Each has one origin, the span with its `exception` event, and fails every span that it leaves."""

from __future__ import annotations

import enum
import sys
from time import time_ns

from .. import _schema as schema
from .._journal import records
from .._values import Attributes
from .._values.printing import printed
from .._values.stacks import came_from_worker, stack_trace
from .._values.static import full_name, instance_dict
from .._values.text import STACK_TRACE_BYTES, label
from .argument_paths import record_argument_paths
from .base_span import BaseSpan, RootFailures
from .callsite import Callsite
from .failure_tracker import Failure, FailureTracker

# The exceptions that have left a local root. One of them may go on to end the process.
_escaped: FailureTracker[BaseSpan] = FailureTracker()


def is_failure(error: BaseException, site: Callsite) -> bool:
    """False for the exceptions that only steer a program, such as `sys.exit(0)` or the end of an iterator."""
    if isinstance(error, SystemExit):
        return not (error.code is None or (isinstance(error.code, int) and error.code == 0))
    if isinstance(error, StopIteration | StopAsyncIteration):
        return not site.stops_iteration
    return not isinstance(error, GeneratorExit)


def code_attributes(code: object) -> Attributes:
    """The attributes of an error code, which is an Enum member, a number or text."""
    if code is None:
        return {}
    name = code.name if isinstance(code, enum.Enum) else code
    number = code.value if isinstance(code, enum.Enum) else code
    attributes: Attributes = {schema.ERROR_CODE: label(printed(name))}
    if type(number) is int and abs(number) < 2**63:
        attributes[schema.ERROR_NUMBER] = number
    return attributes


def exception_attributes(span: BaseSpan, error: BaseException | None, error_type: str, message: str) -> Attributes:
    """The attributes of an `exception` event. Without an exception that has been raised, the stack is the caller's."""
    capture = span.recorder.capture
    stack = stack_trace(error, f"{error_type}: {message}")
    attributes: Attributes = {
        schema.EXCEPTION_TYPE: error_type,
        schema.EXCEPTION_MESSAGE: message,
        schema.EXCEPTION_STACKTRACE: capture.tail(stack.text, STACK_TRACE_BYTES),
    }
    if stack.raised_at:
        attributes[schema.ERROR_RAISED_AT] = label(stack.raised_at, 4096)
    if error is not None and came_from_worker(error):
        attributes[schema.ERROR_FROM_WORKER] = True
    return attributes


def record_stated_failure(
    span: BaseSpan, message: object, code: object, error: BaseException | None, error_type: str
) -> None:
    """Records a failure that the program states itself. It fails the nearest node even if the program goes on."""
    text = span.recorder.capture.message(message)
    codes = code_attributes(code)
    if error is not None:
        error_type = full_name(type(error))
    error_type = label(error_type or str(codes.get(schema.ERROR_CODE, "failure")))

    failure = _recognise(span, error) if error is not None else None
    if failure is None:
        failure = _begin_failure(span, error, error_type, text, codes)
    _mark_failed(span, failure, error_type, text)
    node = _nearest_node(span)
    if node is not None and node.is_open:
        _mark_failed(node, failure, error_type, text)

    tracker = _root_failures(span).tracker
    if error is not None:
        tracker.remember(error, failure, span)
    # `except X: fail(...); raise` is one failure, so the exception being handled is remembered too.
    handled = sys.exc_info()[1]
    if handled is not None and handled is not error and _recognise(span, handled) is None:
        tracker.remember(handled, failure, span)


def record_exception_leaving(span: BaseSpan, error: BaseException) -> None:
    """Fails a span that an exception is leaving. The first span that it leaves is its origin."""
    if not is_failure(error, span.site):
        return
    error_type = label(full_name(type(error)))
    message = span.recorder.capture.message(error)
    if isinstance(error, SystemExit) and isinstance(error.code, int):
        message = f"exit code {message}"

    failure = _recognise(span, error)
    if failure is None:
        code = instance_dict(error).get("error_code")
        codes = code_attributes(code) if isinstance(code, enum.Enum) else {}
        failure = _begin_failure(span, error, error_type, message, codes)
    _mark_failed(span, failure, error_type, message or error_type)

    root_failures = _root_failures(span)
    if span.call_arguments is not None:
        root_failures.path_seconds_left -= record_argument_paths(span, root_failures.path_seconds_left)
    if span.root is None:
        span.write((records.ESCAPE, span.span_id, failure.origin_id, failure.number))
        _escaped.remember(error, failure, None)
    else:
        root_failures.tracker.remember(error, failure, span)


def describe_uncaught(error: BaseException) -> Attributes:
    """The journal's note on the exception that ends the process. `origin` is empty if it continues no failure."""
    failure = _escaped.recognise(error, lambda _: True, through_handlers=True)
    return {
        "type": label(full_name(type(error))),
        "origin": failure.origin_id.hex() if failure else "",
        "index": failure.number if failure else 0,
    }


def _root_failures(span: BaseSpan) -> RootFailures:
    root = span.root or span
    if root.root_failures is None:
        root.root_failures = RootFailures()
    return root.root_failures


def _recognise(span: BaseSpan, error: BaseException) -> Failure | None:
    def is_inside_span(seen_in: BaseSpan | None) -> bool:
        return seen_in is not None and span in seen_in.outwards()

    return _root_failures(span).tracker.recognise(error, is_inside_span)


def _nearest_node(span: BaseSpan | None) -> BaseSpan | None:
    while span is not None and not span.is_node:
        span = span.enclosing
    return span


def _begin_failure(
    span: BaseSpan, error: BaseException | None, error_type: str, message: str, codes: Attributes
) -> Failure:
    """Makes `span` the origin of a new failure, and counts that on the root."""
    node = _nearest_node(span)
    failure = Failure(span.span_id, span.failures_begun_here, codes, node.span_id if node else None)
    span.failures_begun_here += 1
    origin: Attributes = {schema.ERROR_ORIGIN: True}
    attributes = exception_attributes(span, error, error_type, message) | codes | origin
    span.event(schema.EXCEPTION_EVENT, attributes, time_ns())
    span.set(origin)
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
    # Only the origin and its node get the code, so that a search for it finds the place and not the whole path.
    if failure.code and not span.has_error_code and span.span_id in (failure.origin_id, failure.node_id):
        span.has_error_code = True
        span.set(failure.code)
