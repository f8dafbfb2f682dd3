"""Spans for tests and notebook cells. Each is the parent of the root spans that begin during it."""

from __future__ import annotations

from contextvars import Context

from .. import _schema as schema
from .._journal import records
from .._record import failures
from .._record.callsite import Callsite
from .._record.recorder import Recorder
from .._record.span import Span
from .._source.locations import Frame
from .._values import Attributes
from . import explainers
from .state import tracing

_SITE = Callsite("scope", {schema.KIND: schema.KIND_CONTEXT})


class Scopes:
    """Opens such spans under the settings of this moment, whatever a test or a cell configures later."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._config = tracing.ensure_config()

    @classmethod
    def if_tracing(cls) -> Scopes | None:
        recorder = None if tracing.ensure_config().is_disabled else tracing.journal_recorder()
        return cls(recorder) if recorder else None

    @property
    def run(self) -> str:
        return tracing.output_for(self._config).run

    def open(self, name: str, attributes: Attributes, *, starts_trace: bool = False) -> Span:
        capture = self._recorder.capture
        parent = Span.no_parent() if starts_trace else None
        captured: Attributes = {key: capture.name(value) for key, value in attributes.items()}
        # The span becomes current only in a context that is thrown away.
        span = Context().run(self._recorder.start, parent, _SITE, [], captured, capture.name(name))
        tracing.scopes.enter(span, self._config)
        failures.forget_escaped()
        return span

    def fail(self, span: Span, error: BaseException, frames: list[Frame] | None = None) -> None:
        """Records the exception that ended a test or a cell. It may be one that has already left a span inside."""
        explainers.explain(error, span)
        failure = failures.record_late_exception(span, error, frames)
        span.write((records.ESCAPE, span.span_id, failure.origin_id, failure.number))

    def close(self, span: Span) -> None:
        tracing.scopes.leave(span)
        span.finish()
