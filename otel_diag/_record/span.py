"""A span being recorded."""

from __future__ import annotations

from collections.abc import Sequence
from time import time_ns
from typing import TYPE_CHECKING, Any

from .._guard import fault
from .._journal import records as r
from .._journal.records import END
from .._values import Attributes, Scalar
from . import failures
from .otel import ApiSpan, Context, get_context, set_context
from .runtime import get_current, runtime, set_current
from .steps import Step

if TYPE_CHECKING:
    from .._journal.writer import Journal
    from .._settings.inherited import TraceParent
    from .callsite import Callsite
    from .session import Session

_NO_CONTEXT = Context()
_LEVELS = {"debug": 0, "info": 1, "warning": 2, "error": 3, "critical": 4}


class Span(ApiSpan):
    """`Session.start` fills in the fields without a default. The others cost nothing until they are set."""

    session: Session
    site: Callsite
    trace_id: bytes
    span_id: bytes
    flags: int
    # What was current before it, and is again when it ends or is suspended.
    before: Span | None
    context_before: Context

    open = True
    is_remote = False
    journal: Journal | None = None
    outer: Span | None = None  # None at a local root, and so is `root`.
    root: Span | None = None
    node_id: int | str | None = None
    trace_state: str | None = None
    path: str | None = None
    is_node = False
    is_conversion = False
    call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
    producers: dict[str, tuple[bytes, bytes, int | str | None]] | None = None
    failed = False
    has_code = False
    own_failures = 0
    all_failures: failures.Ledger | None = None  # At a local root.
    _overflowed = False  # The stack was too full to record its failure, so its root ends it.
    _late: tuple[tuple[Span, int], ...] = ()
    _inside: tuple[Span | None, Context] | None = None

    @classmethod
    def remote(cls, parent: TraceParent, state: str | None, node_id: int | str | None) -> Span:
        """Stands for a span of another process."""
        span = cls()
        span.trace_id, span.span_id, span.flags = parent.trace_id, parent.span_id, int(parent.sampled)
        span.open, span.is_remote, span.trace_state, span.node_id = False, True, state, node_id
        return span

    @classmethod
    def nothing(cls) -> Span:
        """Stands for the lack of a span, where the parent of the process must not take its place."""
        span = cls()
        span.trace_id = span.span_id = b""
        span.open = False
        return span

    def write(self, record: tuple[Any, ...]) -> None:
        if self.journal is not None:
            self.journal.write(record)

    def step(self, site: Callsite, arguments: Sequence[Scalar | None], attributes: Attributes | None) -> Step:
        return Step(self, site, arguments, attributes)

    def set(self, attributes: Attributes) -> None:
        self.write((r.SET, self.span_id, attributes))

    def event(self, name: str, attributes: Attributes, time: int) -> None:
        self.write((r.EVENT, self.span_id, time, name, attributes))

    def link(self, trace_id: bytes, span_id: bytes, attributes: Attributes) -> None:
        self.write((r.LINK, self.span_id, trace_id, span_id, attributes))

    def log(self, level: str, message: object, code: object = None) -> None:
        if self.wants(level):
            found: Attributes = {"diag.log.level": level, "diag.log.message": self.session.capture.message(message)}
            self.event("log", found if code is None else found | failures.code_attributes(code), time_ns())

    def wants(self, level: str) -> bool:
        return _LEVELS[level] >= _LEVELS[self.session.settings.log_level]

    def set_failed(self, kind: str, message: str) -> None:
        """A span keeps its first failure's status."""
        if not self.failed:
            self.failed = True
            self.set({"error.type": kind})
            self._set_error_status(message)

    def _set_error_status(self, message: str) -> None:
        self.write((r.STATUS, self.span_id, r.ERROR, message))

    def fail(self, message: object, code: object = None, error: BaseException | None = None, kind: str = "") -> None:
        failures.reported(self, message, code, error, kind)

    def returned(self, result: Any) -> None:
        shown = None
        try:
            if "return" not in self.site.skip:
                shown = self.session.capture.argument(result)
        except Exception:
            fault("capturing a result")
        finally:
            self.finish(shown)

    def raised(self, error: BaseException) -> None:
        try:
            self.left_by(error)
        finally:
            self.finish()

    def left_by(self, error: BaseException) -> None:
        try:
            if self.open:
                failures.raised(self, error)
        except RecursionError:
            self._overflowed = not self.failed and self.root is not None
        except Exception:
            fault("recording an exception")

    def suspend(self) -> None:
        if not self.open:
            return
        self._inside = get_current(), get_context()
        runtime.suspended.add(self)
        set_current(self.before)
        set_context(self.context_before)

    def resume(self) -> None:
        runtime.suspended.discard(self)
        if self._inside is not None and self.open:
            self.before, self.context_before = get_current(), get_context()
            set_current(self._inside[0])
            set_context(self._inside[1])
            self._inside = None

    def finish(self, result: Scalar | None = None) -> None:
        if not self.open:
            return
        self.open = False
        self.call = self.producers = None
        try:
            # It is not current if a generator or a coroutine is closed from somewhere else.
            innermost = get_current()
            while innermost is not self and innermost is not None:
                innermost = innermost.outer
            if innermost is self:
                set_current(self.before)
                set_context(self.context_before)
            self.before = None
            self.context_before = _NO_CONTEXT
            if self.root is None:
                self._end_root(result)
            elif self._overflowed:
                self.root._late += ((self, time_ns()),)
            else:
                self._end(result)
        except Exception:
            fault("ending a span")

    def _end(self, result: Scalar | None, time: int | None = None) -> None:
        if self.journal is not None:
            self.journal.write((END, self.span_id, time or time_ns(), result))

    def _end_root(self, result: Scalar | None) -> None:
        self._end(result)
        self.all_failures = None
        for late, time in self._late:
            late.set_failed("RecursionError", "maximum recursion depth exceeded")
            late._end(None, time)
        if runtime.exiting:
            self.session.root_ended_after_exit()

    def abandon(self) -> None:
        """Ends a generator that is still suspended at exit, with its blocks: Python will close it only after we do."""
        span = self._inside[0] if self._inside else None
        while span is not None and self.open:
            span.finish()
            span = span.outer
        self.finish()
