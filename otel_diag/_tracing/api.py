"""The functions through which the public APIs record. Each is cheap while tracing is off, and none raises."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base import lifecycle
from .._base.guard import log_internal_error, recording_suppressed
from .._base.own_imports import own_imports
from .._platform import system
from .._record.callsite import Callsite
from .._record.context import generator_blocks, get_current_span
from .._record.graph_node import NodeArguments
from .._values.text import label
from . import generators
from .state import tracing

if TYPE_CHECKING:
    from .._hooks.wrappers import RecordedCall
    from .._record.span import Span, SpanRecorder
    from .._values.conversion_names import ConversionStart

# All `with` blocks of one kind share a callsite, and each span brings its own name.
_BLOCK_SITES = {kind: Callsite(kind, {schema.KIND: kind}) for kind in schema.KINDS}

# Measuring memory costs several times as much as a span, so it is left out for nodes and calls.
_KINDS_WITH_MEMORY = (schema.KIND_PASS, schema.KIND_COMPILE)
_LEAST_GROWTH = 1 << 20  # Less than this is the noise of the allocator.

# These are bound once, because they are read at every traced call.
_is_suppressed = recording_suppressed.get
_modules = sys.modules


def recorder_below(current: Span | None) -> SpanRecorder | None:
    """The recorder for a new span below `current`, or None if that span is not to be recorded."""
    if tracing.is_off and getattr(_modules.get("opentelemetry.trace"), "_TRACER_PROVIDER", None) is None:
        return None
    if _is_suppressed():
        return None
    if current is not None and current.is_open:
        return current.recorder
    return tracing.root_recorder()


def innermost_open_span() -> Span | None:
    """Our innermost span that can still take events."""
    if generator_blocks:
        generators.resume_block()
    span: Span | None = get_current_span()
    if span is None:
        if tracing.config is None and not _is_suppressed():
            tracing.ensure_config()
        return None
    while span is not None and not span.is_open:
        span = span.enclosing
    if span is None or _is_suppressed():
        return None
    # In a forked child the parent's spans still look open, but their journal is closed.
    return None if span.journal is not None and span.journal.closed else span


class SpanStarter:
    """Records the calls of one function as spans. It is a class, and no closure, so that it can be pickled."""

    def __init__(self, site: Callsite) -> None:
        self._site = site

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RecordedCall | None:
        try:
            if generator_blocks:
                generators.resume_block()
            current: Span | None = get_current_span()
            # For a nested call this is what `recorder_below` would give, without the cost of calling it.
            if current is not None and current.is_open and not _is_suppressed():
                recorder: SpanRecorder | None = current.recorder
            else:
                recorder = recorder_below(current)
            if recorder is None:
                return None
            site = self._site
            arguments, attributes = site.capture_arguments(recorder.capture, args, kwargs)
            span = recorder.start(current, site, arguments, attributes)
            span.call_arguments = args, kwargs
            return span
        except RecursionError:
            # The stack is too deep to log anything. Skip the span, and let the traced function raise
            # RecursionError itself.
            return None
        except Exception:
            log_internal_error("starting a span")
            return None


class StepStarter:
    """Records the calls of one function as steps."""

    def __init__(self, site: Callsite) -> None:
        self._site = site

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RecordedCall | None:
        try:
            span = innermost_open_span()
            if span is None:
                return None
            arguments, attributes = self._site.capture_arguments(span.recorder.capture, args, kwargs)
            return span.start_step(self._site, arguments, attributes)
        except Exception:
            log_internal_error("recording a step")
            return None


def open_block(
    name: object,
    kind: str,
    keywords: Mapping[str, Any] | None = None,
    *,
    node: NodeArguments | None = None,
    path: str | None = None,
    is_conversion: bool = False,
    model: str | None = None,
    earlier: ConversionStart | None = None,
    converted: object = None,
) -> Span | None:
    """Starts the span of a `with` block. A conversion's `model` is its name, where the caller knows a better one.

    `converted` is the object or the path that it converts.
    """
    try:
        if generator_blocks:
            generators.resume_block()
        current: Span | None = get_current_span()
        recorder = recorder_below(current)
        if recorder is None:
            return None
        capture = recorder.capture
        span_name = capture.name(name)
        attributes = capture.attributes(keywords) if keywords else {}
        if path is None and kind == schema.KIND_CONTEXT:
            path = _context_path(current, span_name)
        if path is not None:
            attributes[schema.CONTEXT_PATH] = span_name if path == span_name else capture.name(path)
        if node is None and kind == schema.KIND_NODE:
            node = NodeArguments(span_name)  # Its name is all that there is to know it by.
        if node is None:
            span = recorder.start(current, _BLOCK_SITES[kind], [], attributes, span_name)
        else:
            span = recorder.start_node(current, _BLOCK_SITES[schema.KIND_NODE], node, span_name, attributes)
        if keywords or (node is not None and node.source is not None):
            span.note_model_line(attributes)
        span.context_path = path
        if kind in _KINDS_WITH_MEMORY:
            span.memory_at_start = system.memory()
        if is_conversion:
            # These imports, like the others in this file's functions, would slow `import otel_diag`.
            from .._record import conversions
            from .._values.conversion_names import file_named

            span.names_values = True
            model = model or _usual_model_name(span_name, kind, path)
            file = file_named(model, (*(keywords or {}).values(), converted, *sys.orig_argv))
            conversions.begin(span, model, earlier, file)
        return span
    except Exception:
        log_internal_error("starting a span")
        return None


def _usual_model_name(span_name: str, kind: str, path: str | None) -> str:
    """A `compile` span is named for its model. The contexts of the drop-in APIs are not."""
    from .._values.conversion_names import model_in_command
    from .._values.program_name import program_name

    if kind == schema.KIND_COMPILE:
        return span_name
    is_global_context = span_name == "global" and path is not None
    return model_in_command(sys.orig_argv) or (program_name(sys.orig_argv) if is_global_context else span_name)


def close_block(span: Span | None, error: BaseException | None) -> None:
    """Ends the span of a `with` block. `error` is the exception that is leaving the block, if one is."""
    if span is None:
        return
    try:
        if span.generator_id:
            generators.forget_block(span)
        if span.memory_at_start and span.is_open and (memory := system.memory()):
            growth = memory.growth_since(span.memory_at_start)
            if growth >= _LEAST_GROWTH:
                span.set({schema.MEMORY_GROWTH: growth})
        if span.outcome is not None and span.is_open:
            from .._record import conversions

            if error is not None:
                span.record_leaving(error)
                error = None
            conversions.end(span)
    except Exception:
        log_internal_error("ending a block")
    finally:
        if error is None:
            span.finish()
        else:
            span.raised(error)


def ensure_process_span(name: str) -> None:
    """Opens a span that lasts until exit if none is open, for a command-line tool that logs outside any span."""
    # This is only for processes below `run`. In a long-lived program, the span would enclose all that follows.
    config = tracing.config
    if config is None or not config.inherited.supervised or lifecycle.is_exiting() or innermost_open_span():
        return
    with own_imports:
        import threading

    if threading.current_thread() is threading.main_thread() and (span := open_block(name, schema.KIND_CONTEXT)):
        lifecycle.call_at_exit(lambda: close_block(span, lifecycle.uncaught_exception()))


def record_message(level: str, message: object, code: object = None) -> None:
    """Adds a `log` event to the innermost open span, if there is one."""
    try:
        if (span := innermost_open_span()) is not None:
            span.log(level, message, code)
    except Exception:
        log_internal_error("recording a message")


def record_error(message: object, code: object, error: BaseException) -> None:
    """Records a logged error that is about to be raised. With no span open, it gets one of its own."""
    try:
        span = innermost_open_span()
        own_span = None if span else open_block("error", schema.KIND_CALL)
        try:
            if (span := span or own_span) is not None:
                span.log("error", message, code)
                span.fail(message, code, error)
        finally:
            close_block(own_span, None)
    except Exception:
        log_internal_error("recording an error")


def _context_path(current: Span | None, name: str) -> str:
    """The path of a new context: that of the nearest context around it, and then its own name."""
    while current is not None and current.context_path is None:
        current = current.enclosing
    return name if current is None else label(f"{current.context_path}/{name}")
