"""Starts spans in hosted mode, where each one comes from the application's own tracer."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from time import time_ns
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from .. import _schema as schema
from .._base.hidden_thread import HiddenThread
from .._journal import records
from .._settings.table import Settings
from .._values import Attributes, Scalar
from .._values.lists import with_lists_capped
from .._version import __version__
from .callsite import Arguments, Callsite
from .context import set_current_span
from .host_queues import SCOPE_NAME, protect_queues
from .otel_api import span_context
from .otel_context import otel
from .recorder import Recorder, random_bits
from .span import Span
from .steps import RunningStep

if TYPE_CHECKING:
    from .._journal.writer import Journal


class HostedRecorder(Recorder):
    """Starts each span in the application's tracer, which exports it. With `keeps_journal` it is journalled too."""

    def __init__(
        self,
        settings: Settings,
        parent_of_roots: Callable[[], Span | None],
        open_journal: Callable[[], Journal],
        close_journals: Callable[[], None],
        *,
        provider: trace.TracerProvider,
        keeps_journal: bool,
        parent_in_host: Span | None,
    ) -> None:
        """`parent_in_host` is the parent of roots in the application's backend, if that has one for them."""
        super().__init__(settings, parent_of_roots, open_journal, close_journals)
        otel.load_if_imported()
        self._tracer = provider.get_tracer(SCOPE_NAME, __version__)
        self._provider = provider
        self._processors: tuple[Any, ...] = ()
        self._pid_of_last_root = 0
        service = getattr(getattr(provider, "resource", None), "attributes", {}).get("service.name")
        # The links in Jaeger's UI need the service's name in a tag, and the resource is not ours to add one to.
        self._root_attributes = {schema.ERROR_COUNT: 0} | ({schema.SERVICE: service} if service else {})
        self._keeps_journal = keeps_journal
        self._parent_in_host = parent_in_host

    def start(
        self,
        current: Span | None,
        site: Callsite,
        arguments: Arguments,
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span:
        # The first lines repeat those of `Recorder.start`, because sharing them would cost a call for each span.
        journal = self._journal
        if self._keeps_journal and (journal is None or journal.closed):
            journal = self._journal = self._open_journal()
        span = HostedSpan()
        span.recorder = self
        span.site = site
        span.journal = journal
        span.previous_current = current
        span.previous_otel_context = otel_context = otel.get()
        if current is not None and current.is_open and current.journal is journal:
            # Nearly every span is directly below one of ours. The other branch gives the same, one call later.
            span.enclosing = current
            span.root = current.root or current
            span.node_id = node_id = current.node_id if node_id is None else node_id
            ancestor: Span | None = current
            root_flag = 0
            all_attributes = _all_attributes(site, arguments, attributes, node_id)
        else:
            ancestor, root_flag = self._nest(span, current, node_id)
            all_attributes = _all_attributes(site, arguments, attributes, span.node_id) | self._root_attributes
            self._before_root()
        if self._parent_in_host is not None and otel_context.get(otel.span_key) is None:
            otel_context = otel.make({**otel_context, otel.span_key: self._parent_in_host})
        span.host = host = self._tracer.start_span(name or site.name, otel_context, attributes=all_attributes)
        if journal is not None:
            parent_id = _id_of(otel_context.get(otel.span_key))
            if span.span_id in (parent_id, bytes(8)):
                # A disabled tracer hands back the parent or an invalid span, and the journal needs distinct ids.
                span.span_id = random_bits(64).to_bytes(8, "big")
            ancestor_id = ancestor.span_id if ancestor is not None and ancestor.span_id != parent_id else None
            journal.write(
                (
                    records.START, span.span_id, time_ns(), site.id, span.trace_id, parent_id, root_flag | span.flags,
                    span.node_id, arguments, attributes, name, ancestor_id,
                ),
                site,
            )  # fmt: skip
        try:
            set_current_span(span)
            otel.set(otel.make({**otel_context, otel.span_key: host}))
        except BaseException:
            # A signal handler has raised. The caller never gets this span, so it would stay current for ever.
            span.finish()
            raise
        return span

    def _before_root(self) -> None:
        self._pid_of_last_root = os.getpid()
        # The application may add a processor at any time, and the SDK then makes a new tuple of them.
        processors = getattr(getattr(self._provider, "_active_span_processor", None), "_span_processors", ())
        if processors is not self._processors:
            self._processors = processors
            protect_queues(processors, self.settings.exit_timeout)

    def flush_before_exit(self, seconds: float) -> None:
        """The SDK may ignore the timeout that it is given, so it flushes in a thread that can be left behind."""
        flush = getattr(self._provider, "force_flush", None)
        if flush is not None and self._pid_of_last_root == os.getpid():
            HiddenThread(flush).join(seconds)


def _all_attributes(
    site: Callsite, arguments: Arguments, attributes: Attributes | None, node_id: int | str | None
) -> dict[str, Any]:
    """The parts that the journal stores apart, as the one dictionary that the application's tracer takes."""
    merged: dict[str, Any] = site.attributes.copy()
    keys = site.positional_keys
    index = 0
    for value in arguments:  # This loop is quicker than `update(zip(...))` and than `enumerate`.
        merged[keys[index]] = value
        index += 1  # noqa: SIM113
    if attributes:
        merged.update(attributes)
    if node_id is not None:
        merged[schema.NODE_ID] = node_id
    return merged


def _id_of(otel_span: Any) -> bytes | None:
    context = trace.INVALID_SPAN_CONTEXT if otel_span is None else otel_span.get_span_context()
    return context.span_id.to_bytes(8, "big") if context.is_valid else None


class HostedSpan(Span):
    """A span that passes all it records on to `host`, the application's span.

    Its ids are the host's. Most spans are never asked for them, so they are converted only on demand.
    """

    host: trace.Span

    @cached_property
    def trace_id(self) -> bytes:  # type: ignore[override]
        return self.host.get_span_context().trace_id.to_bytes(16, "big")

    @cached_property
    def span_id(self) -> bytes:  # type: ignore[override]
        return self.host.get_span_context().span_id.to_bytes(8, "big")

    @cached_property
    def flags(self) -> int:  # type: ignore[override]
        return records.HOSTED | records.flags_from_w3c(self.host.get_span_context().trace_flags)

    def start_step(self, site: Callsite, arguments: Arguments, attributes: Attributes | None) -> RunningStep:
        return _HostedStep(self, site, arguments, attributes)

    def set(self, attributes: Attributes) -> None:
        if self.journal is not None:
            super().set(attributes)
        self.host.set_attributes(with_lists_capped(attributes))

    def event(self, name: str, attributes: Attributes, time: int) -> None:
        if self.journal is not None:
            super().event(name, attributes, time)
        if self.node_id is not None:
            attributes = attributes | {schema.NODE_ID: self.node_id}
        self.host.add_event(name, with_lists_capped(attributes), time)

    def link(self, trace_id: bytes, span_id: bytes, attributes: Attributes) -> None:
        super().link(trace_id, span_id, attributes)
        self.host.add_link(span_context(trace_id, span_id, self.flags, None, False), attributes)

    def _set_error_status(self, message: str) -> None:
        super()._set_error_status(message)
        self.host.set_status(trace.Status(trace.StatusCode.ERROR, message))

    def _write_end(self, result: Scalar | None, time: int | None = None) -> None:
        if self.journal is not None:
            super()._write_end(result, time)
        if result is not None:
            self.host.set_attribute(schema.RETURN, result)
        self.host.end(time)


class _HostedStep(RunningStep):
    """A step that becomes an event of the application's span when it ends, since such an event cannot be changed."""

    __slots__ = ()
    span: HostedSpan

    def finish(self, result: Scalar | None, error_attributes: Attributes | None = None) -> None:
        span = self.span
        if span.journal is not None:
            super().finish(result, error_attributes)
        if span.is_open:
            attributes = _all_attributes(self._site, self._arguments, self._attributes, span.node_id)
            if result is not None:
                attributes[schema.RETURN] = result
            if error_attributes:
                attributes.update(error_attributes)
            span.host.add_event(self._site.name, attributes, self._time)
