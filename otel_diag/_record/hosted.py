"""Hosted mode: each span comes from the application's tracer, and is journalled only if that was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from time import time_ns
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from .._journal import records as r
from .._values import Attributes, Scalar
from .._version import __version__
from .otel import SPAN_KEY, Context, get_context, set_context, span_context
from .runtime import set_current
from .session import Session, random_bits
from .span import Span
from .steps import Step

if TYPE_CHECKING:
    from .callsite import Callsite
    from .plan import Plan


class HostedSession(Session):
    def __init__(self, plan: Plan, provider: trace.TracerProvider) -> None:
        super().__init__(plan)
        self._tracer = provider.get_tracer("otel_diag", __version__)
        self._journals = plan.asked
        self._destinations = []
        # The root of our own run never reaches the application's backend, so it cannot be a parent there.
        self._host_parent = self._process_parent if plan.inherited.run is None else None

    def start(
        self,
        outer: Span | None,
        site: Callsite,
        arguments: Sequence[Scalar | None],
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span:
        journal = self.journal
        if self._journals and (journal is None or journal.closed):
            journal = self._open_journal()
        span = HostedSpan()
        span.session = self
        span.site = site
        span.journal = journal
        span.before = outer
        span.context_before = context = get_context()
        if outer is not None and outer.open and outer.journal is journal:  # What `_nest` would find, a call sooner.
            span.outer = outer
            span.root = outer.root or outer
            span.node_id = node_id = outer.node_id if node_id is None else node_id
            every, flags = _attributes_of(site, arguments, attributes, node_id), 0
        else:
            outer, flags = self._nest(span, outer, node_id)
            every = _attributes_of(site, arguments, attributes, span.node_id) | {"diag.error.count": 0}
        if self._host_parent is not None and context.get(SPAN_KEY) is None:
            context = Context({**context, SPAN_KEY: self._host_parent})
        span.host = host = self._tracer.start_span(name or site.name, context, attributes=every)
        if journal is not None:
            parent = _parent_in_host(span, context.get(SPAN_KEY))
            ancestor = outer.span_id if outer is not None and outer.span_id != parent else None
            journal.write(
                (
                    r.START, span.span_id, time_ns(), site.id, span.trace_id, parent, flags | span.flags, span.node_id,
                    arguments, attributes, name, ancestor,
                ),
                site,
            )  # fmt: skip
        try:
            set_current(span)
            set_context(Context({**context, SPAN_KEY: host}))
        except BaseException:  # A signal, as in `Session.start`.
            span.finish()
            raise
        return span


def _attributes_of(
    site: Callsite, arguments: Sequence[Scalar | None], attributes: Attributes | None, node_id: int | str | None
) -> dict[str, Any]:
    every: dict[str, Any] = site.attributes.copy()
    keys, index = site.keys, 0
    for value in arguments:  # Quicker than `update(zip(...))`.
        every[keys[index]] = value
        index += 1  # noqa: SIM113
    if attributes:
        every.update(attributes)
    if node_id is not None:
        every["diag.node.id"] = node_id
    return every


def _parent_in_host(span: Span, above: Any) -> bytes | None:
    context = trace.INVALID_SPAN_CONTEXT if above is None else above.get_span_context()
    parent = context.span_id.to_bytes(8, "big") if context.is_valid else None
    if span.span_id in (parent, bytes(8)):  # A disabled tracer hands back its parent.
        span.span_id = random_bits(64).to_bytes(8, "big")
    return parent


class HostedSpan(Span):
    """Its ids are those of the application's span. Most are never asked for, so they are converted late."""

    host: trace.Span

    @cached_property
    def trace_id(self) -> bytes:  # type: ignore[override]
        return self.host.get_span_context().trace_id.to_bytes(16, "big")

    @cached_property
    def span_id(self) -> bytes:  # type: ignore[override]
        return self.host.get_span_context().span_id.to_bytes(8, "big")

    @cached_property
    def flags(self) -> int:  # type: ignore[override]
        return r.HOSTED | self.host.get_span_context().trace_flags & r.SAMPLED

    def step(self, site: Callsite, arguments: Sequence[Scalar | None], attributes: Attributes | None) -> Step:
        return _HostedStep(self, site, arguments, attributes)

    def set(self, attributes: Attributes) -> None:
        if self.journal is not None:
            super().set(attributes)
        self.host.set_attributes(attributes)

    def event(self, name: str, attributes: Attributes, time: int) -> None:
        if self.journal is not None:
            super().event(name, attributes, time)
        node_id = self.node_id
        self.host.add_event(name, attributes if node_id is None else attributes | {"diag.node.id": node_id}, time)

    def link(self, trace_id: bytes, span_id: bytes, attributes: Attributes) -> None:
        super().link(trace_id, span_id, attributes)
        self.host.add_link(span_context(trace_id, span_id, self.flags, None, False), attributes)

    def _set_error_status(self, message: str) -> None:
        super()._set_error_status(message)
        self.host.set_status(trace.Status(trace.StatusCode.ERROR, message))

    def _end(self, result: Scalar | None, time: int | None = None) -> None:
        if self.journal is not None:
            super()._end(result, time)
        if result is not None:
            self.host.set_attribute("diag.return", result)
        self.host.end(time)


class _HostedStep(Step):
    __slots__ = ()
    span: HostedSpan

    def finish(self, result: Scalar | None, failure: Attributes | None = None) -> None:
        span = self.span
        if span.journal is not None:
            super().finish(result, failure)
        if span.open:
            every = _attributes_of(self._site, self._arguments, self._attributes, span.node_id)
            if result is not None:
                every["diag.return"] = result
            if failure:
                every.update(failure)
            span.host.add_event(self._site.name, every, self._time)
