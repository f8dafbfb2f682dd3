"""OpenTelemetry's context, in which other libraries find our current span and we find theirs.

It is used from the moment that the program imports OpenTelemetry. Until then nobody could look there, and a Python that
has borrowed otel_diag may not have the package at all.
"""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .._hooks.imports import when_imported
from .context import get_current_span
from .otel_api import ApiSpan

if TYPE_CHECKING:
    from opentelemetry.context import Context

_TRACE_API = "opentelemetry.trace"


class OtelContexts:
    """Reads and sets the current context. The attributes without a value exist only once `is_loaded` is true."""

    is_loaded = False

    span_key: str  # The key under which a context holds its span.
    make: type[Context]
    get: Callable[[], Context]
    set: Callable[[Context], object]
    untouched: Context  # The context of a thread or task that has never set one.

    def load_if_imported(self) -> bool:
        if not self.is_loaded and _TRACE_API in sys.modules:
            self._load(import_module("opentelemetry.context"), import_module(_TRACE_API))
        return self.is_loaded

    def _load(self, context: Any, trace: Any) -> None:
        trace.Span.register(ApiSpan)
        self.make = context.Context
        # OpenTelemetry keeps the key private, so it is read off a sample context.
        self.span_key = next(iter(trace.set_span_in_context(trace.INVALID_SPAN, context.Context())))
        # The variable itself is quicker than attach and detach, and putting back an old value cannot fail or log.
        variable = getattr(getattr(context, "_RUNTIME_CONTEXT", None), "_current_context", None)
        self.get = variable.get if variable else context.get_current
        self.set = variable.set if variable else context.attach
        self.untouched = contextvars.Context().run(self.get)
        self.is_loaded = True

    def current(self) -> Context | None:
        """None stands for the context from before OpenTelemetry was imported."""
        return self.get() if self.is_loaded else None

    def restore(self, context: Context | None) -> None:
        if self.is_loaded:
            self.set(self.untouched if context is None else context)

    def with_only(self, span: Any) -> Context | None:
        """A context that holds this span, unless that stands for the lack of one."""
        if not self.is_loaded:
            return None
        return self.make({self.span_key: span} if span.span_id else {})


otel = OtelContexts()


def _load_late(_: object) -> None:
    """Spans may be open by now, in any thread or task, and only that thread or task could put them into its context.

    So OpenTelemetry is made to take an untouched context for one that holds our current span.
    """
    otel.load_if_imported()
    runtime = getattr(sys.modules["opentelemetry.context"], "_RUNTIME_CONTEXT", None)

    def get_current() -> Context | None:
        context = otel.get()
        span = get_current_span() if context is otel.untouched else None
        return context if span is None else otel.with_only(span)

    if runtime is not None and hasattr(runtime, "_current_context"):
        runtime.get_current = get_current


if not otel.load_if_imported():
    when_imported(_load_late, [_TRACE_API])
