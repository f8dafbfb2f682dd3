"""The life of a span: it becomes current, may be suspended or fail, and ends."""

from __future__ import annotations

from time import time_ns
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .. import _schema as schema
from .._base.guard import log_internal_error
from .._base.lifecycle import is_exiting
from .._journal.records import END, HOSTED, flags_from_w3c
from .._platform.base import Memory
from .._source.locations import Frame
from .._values import Attributes, Scalar
from . import failures
from .base_span import RecordingRules
from .callsite import Arguments, Callsite
from .context import get_current_span, set_current_span, suspended_spans
from .graph_node import NodeArguments
from .otel_api import ApiSpan
from .otel_context import otel
from .steps import RunningStep

if TYPE_CHECKING:
    from opentelemetry.context import Context

    from .._hooks.wrappers import CallArguments
    from .._settings.inherited import TraceParent


class SpanRecorder(RecordingRules, Protocol):
    """What started a span, and starts those inside it. `Recorder` implements and describes these methods."""

    def start(
        self,
        current: Span | None,
        site: Callsite,
        arguments: Arguments,
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span: ...

    def start_node(
        self, current: Span | None, site: Callsite, node: NodeArguments, name: str, attributes: Attributes
    ) -> Span: ...

    def root_ended_during_exit(self) -> None: ...


class Producer(NamedTuple):
    """The node that made a value."""

    trace_id: bytes
    span_id: bytes
    node_id: int | str | None


class Span(ApiSpan):
    """A span that is being recorded. The wrapper or `with` block that started it tells it how the work ended."""

    # These are fields of `BaseSpan`, stated again with their exact types.
    recorder: SpanRecorder
    enclosing: Span | None
    root: Span | None

    # What was current before this span, and is current again when it ends or is suspended.
    previous_current: Span | None = None
    previous_otel_context: Context | None = None

    context_path: str | None = None  # For a logging context, as in `global/operator_conversion`.
    generator_id = 0  # That of the frame of the generator which has entered this block.
    names_values = False  # Its nodes have a scope of their own for the names of values.
    memory_at_start: Memory | None = None  # Only a pass or a compile has it.
    producers: dict[str, Producer] | None = None  # By the names of the values of the graph that this span holds.

    # What was current inside a generator when it yielded.
    _suspended_state: tuple[Span | None, Context | None] | None = None
    # The stack was too deep to record this span's failure, so its root ends it once there is room again.
    _is_left_to_root = False
    _left_by_inner_spans: tuple[tuple[Span, int], ...] = ()  # At a root: those spans, and when each one ended.

    @classmethod
    def remote(
        cls, parent: TraceParent, trace_state: str | None, node_id: int | str | None, conversion: str | None = None
    ) -> Span:
        """Stands for a span of another process, so that ours can be its children."""
        span = cls()
        span.trace_id = parent.trace_id
        span.span_id = parent.span_id
        span.flags = flags_from_w3c(parent.flags)
        span.trace_state = trace_state
        span.node_id = node_id
        span.conversion = conversion
        span.is_open = False
        span.is_remote = True
        return span

    @classmethod
    def no_parent(cls) -> Span:
        """Stands for the lack of a span. Under None, a new span would take the process's TRACEPARENT for its parent."""
        span = cls()
        span.trace_id = span.span_id = b""
        span.is_open = False
        return span

    def as_unsent_parent(self) -> Span:
        """A copy, below which spans are recorded for the reports, and are not sent."""
        span = type(self)()
        vars(span).update(vars(self), flags=self.flags | HOSTED)
        return span

    def start_step(self, site: Callsite, arguments: Arguments, attributes: Attributes | None) -> RunningStep:
        return RunningStep(self, site, arguments, attributes)

    def records_level(self, level: str) -> bool:
        return level in self.recorder.capture.log_levels

    def log(self, level: str, message: object, code: object = None) -> None:
        capture = self.recorder.capture
        if level in capture.log_levels:
            attributes: Attributes = {schema.LOG_LEVEL: level, schema.LOG_MESSAGE: capture.message(message)}
            if code is not None:
                attributes |= failures.code_attributes(capture, code)
            self.event(schema.LOG_EVENT, attributes, time_ns())

    def fail(
        self,
        message: object,
        code: object = None,
        error: BaseException | None = None,
        error_type: str = "",
        frames: list[Frame] | None = None,
    ) -> None:
        """Records a failure that the program states. If `error` is raised later, that is the same failure."""
        failures.record_stated_failure(self, message, code, error, error_type, frames)

    def returned(self, result: Any) -> None:
        """Ends the span of a call that returned."""
        recorded = None
        try:
            site = self.site
            capture = self.recorder.capture
            if site.quick_capture is capture and not site.skipped:
                recorded = capture.argument(result)  # The other branch gives the same, three calls later.
            else:
                recorded = site.capture_result(capture, result)
        except Exception:
            log_internal_error("capturing a result")
        finally:
            self.finish(recorded)

    def raised(self, error: BaseException) -> None:
        """Ends the span of a call or block that an exception is leaving."""
        try:
            self.record_leaving(error)
        finally:
            self.finish()

    def record_leaving(self, error: BaseException) -> None:
        """Records that an exception is leaving the span, without ending the span yet."""
        try:
            if self.is_open:
                failures.record_exception_leaving(self, error)
        except RecursionError:
            self._is_left_to_root = not self.has_failed and self.root is not None
        except Exception:
            log_internal_error("recording an exception")

    def suspend(self) -> None:
        """Steps aside at a generator's `yield`, so that the consumer's spans stay outside this one."""
        if not self.is_open:
            return
        self._suspended_state = get_current_span(), otel.current()
        # An argument may be the object that holds the generator, which could then never be freed.
        self.call_arguments = None
        self.has_yielded = True
        suspended_spans.add(self)
        set_current_span(self.previous_current)
        otel.restore(self.previous_otel_context)

    def resume(self, arguments: CallArguments) -> None:
        suspended_spans.discard(self)
        if self._suspended_state is not None and self.is_open:
            self.call_arguments = arguments
            self.previous_current = get_current_span()
            self.previous_otel_context = otel.current()
            inner_span, inner_context = self._suspended_state
            set_current_span(inner_span)
            otel.restore(inner_context)
            self._suspended_state = None

    def finish(self, result: Scalar | None = None) -> None:
        """Ends the span, and makes current again what was so before it."""
        if not self.is_open:
            return
        self.is_open = False
        self.call_arguments = self.producers = None
        try:
            # A generator or a coroutine may be closed from somewhere else. What is current there must stay so.
            innermost = get_current_span()
            while innermost is not self and innermost is not None:
                innermost = innermost.enclosing
            if innermost is self:
                set_current_span(self.previous_current)
                if otel.is_loaded:  # This is `otel.restore`, without the cost of a call.
                    otel.set(otel.untouched if self.previous_otel_context is None else self.previous_otel_context)
            self.previous_current = self.previous_otel_context = None
            # A task that starts its successor and then ends would otherwise make an endless chain.
            while self.enclosing is not None and not self.enclosing.is_open:
                self.enclosing = self.enclosing.enclosing
            if self.root is None:
                self._end_root(result)
            elif self._is_left_to_root:
                self.root._left_by_inner_spans += ((self, time_ns()),)
            else:
                self._write_end(result)
        except Exception:
            log_internal_error("ending a span")

    def finish_suspended(self) -> None:
        """Ends a suspended generator's span, and the blocks open inside it.

        This is for exit, where Python closes such a generator only after the journal has been closed.
        """
        innermost = self._suspended_state[0] if self._suspended_state else None
        for span in innermost.outwards() if innermost else ():
            if not self.is_open:
                break
            span.finish()
        self.finish()

    def _write_end(self, result: Scalar | None, time: int | None = None) -> None:
        if self.journal is not None:
            self.journal.write((END, self.span_id, time or time_ns(), result))

    def _end_root(self, result: Scalar | None) -> None:
        self._write_end(result)
        self.root_failures = None
        for inner, end_time in self._left_by_inner_spans:
            inner.set_failed("RecursionError", "maximum recursion depth exceeded")
            inner._write_end(None, end_time)
        if is_exiting():
            self.recorder.root_ended_during_exit()
