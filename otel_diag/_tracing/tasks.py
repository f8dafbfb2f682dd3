"""A function that takes the current span with it, to whichever thread or process runs it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._base.guard import SuppressRecording, log_internal_error, recording_suppressed
from .._base.hidden_frames import hide_from_warnings
from .._base.lending import after_borrowing
from .._record.context import get_current_span, origin_blocks, set_current_span
from .._record.conversions import running_conversion
from .._settings.inherited import Inherited, trace_parent
from .._source.tracebacks import drop_own_frames
from .state import tracing

if TYPE_CHECKING:
    from .._record.span import Span


class Surroundings(NamedTuple):
    """All that is current in a thread, as far as tracing goes."""

    span: Span | None
    origin_blocks: tuple[dict[str, Any], ...]
    otel_context: Any  # None if nothing has been recorded yet, or the program has not imported OpenTelemetry.

    @classmethod
    def now(cls, *, with_otel_context: bool = False) -> Surroundings:
        otel_context = None
        if with_otel_context or tracing.has_recorded:
            from .._record.otel_context import otel

            otel_context = otel.current()
        return cls(get_current_span(), origin_blocks.get(), otel_context)

    def make_current(self) -> None:
        set_current_span(self.span)
        origin_blocks.set(self.origin_blocks)
        if self.otel_context is not None:
            from .._record.otel_context import otel

            otel.restore(self.otel_context)


class Task:
    """A function that runs under the span that was current when it was submitted, in any thread or process."""

    def __init__(self, function: Callable[..., Any], surroundings: Surroundings, *, in_worker: bool = False) -> None:
        self._function = function
        self._surroundings = surroundings
        self._in_worker = in_worker

    @hide_from_warnings
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        previous = Surroundings.now(with_otel_context=self._surroundings.otel_context is not None)
        self._surroundings.make_current()
        try:
            return self._function(*args, **kwargs)
        except BaseException as error:
            drop_own_frames(error)
            raise
        finally:
            previous.make_current()
            if self._in_worker:
                for output in tracing.outputs:
                    output.send_what_is_only_in_memory()

    def __reduce__(self) -> tuple[Any, ...]:
        """A process pool pickles the task. The span cannot travel, so its ids and our settings do."""
        span = self._surroundings.span
        arguments = self._function, inheritance(span, imports_our_main=True), parent_variables(span)
        return after_borrowing((_task_in_worker, arguments))


def _task_in_worker(function: Callable[..., Any], inherited: Inherited | None, variables: dict[str, str]) -> Any:
    """Unpickles a `Task` in a pool's worker, which joins the submitter's run if it has not yet."""
    if inherited is None:
        return function
    try:
        with SuppressRecording():
            own = tracing.inheritance(imports_our_main=True)
            if own is None or (own.run, own.given) != (inherited.run, inherited.given):
                # The node and the conversion are those of this one task, so the worker must not take them on.
                tracing.adopt(inherited._replace(node_id=None, conversion=None))
            from .._record.otel_context import otel
            from .._record.span import Span

            parent = trace_parent(variables.get("TRACEPARENT", ""))
            place = inherited.node_id, inherited.conversion
            span = Span.remote(parent, variables.get("TRACESTATE"), *place) if parent else Span.no_parent()
            return Task(function, Surroundings(span, origin_blocks.get(), otel.with_only(span)), in_worker=True)
    except Exception:
        log_internal_error("joining the parent's trace")
        return function


def inheritance(span: Span | None, *, imports_our_main: bool) -> Inherited | None:
    """What a child process that starts in `span` needs to join our run."""
    try:
        with SuppressRecording():
            inherited = tracing.inheritance(imports_our_main=imports_our_main)
    except Exception:
        log_internal_error("passing the trace on")
        return None
    return inherited and inherited._replace(node_id=span.node_id if span else None, conversion=running_conversion(span))


def parent_variables(span: Span | None) -> dict[str, str]:
    """The W3C variables that make `span` a child's parent. Without a span, the child gets our own parent."""
    span = span or tracing.scopes.parent_under(tracing.config)
    if span is None or not span.span_id:
        return tracing.ensure_config().inherited.parent_variables()
    return span.as_parent()


def is_propagating() -> bool:
    return not recording_suppressed.get() and tracing.config is not None and tracing.config.propagates
