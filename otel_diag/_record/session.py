"""Starts spans under one choice of settings and mode."""

from __future__ import annotations

import os
import random
import threading
from time import time_ns
from typing import TYPE_CHECKING, Any

from opentelemetry import trace

from .._guard import Silence, warn_once
from .._journal.records import LOCAL_ROOT, REMOTE_PARENT, SAMPLED, START
from .._settings.grammar import tidy
from .._settings.inherited import trace_parent
from .._values import Attributes, Scalar
from .._values.capture import Capture
from .._values.text import label
from .._version import __version__
from .otel import SPAN_KEY, Context, get_context, set_context
from .runtime import current
from .span import HostedSpan, Span
from .steps import Step

if TYPE_CHECKING:
    from .._journal.writer import Journal
    from .callsite import Callsite
    from .plan import Plan

# Our own generator: the global one is the program's, which may seed it and expects its numbers in order.
_generator = random.Random()
_bits = _generator.getrandbits
_put = dict.__setitem__  # A Context refuses assignment, and building it from a merged dictionary copies twice.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_generator.seed)


class Session:
    def __init__(self, plan: Plan, provider: trace.TracerProvider | None) -> None:
        self.plan, self.settings = plan, plan.settings
        self.capture = Capture(plan.settings)
        self.tracer = provider.get_tracer("otel_diag", __version__) if provider else None
        self._new_span, self._captures = HostedSpan if provider else Span, self.capture.mode != "none"
        self.journal: Journal | None = plan.runtime.sink
        self._journals = provider is None or plan.asked
        self._process_parent = None if plan.runtime.sink else _process_parent(plan)
        sampler = "always_on" if plan.runtime.sink else self.settings.sampler
        self._follows_parent = sampler.startswith("parentbased_")
        ratio = {"on": 1.0, "off": 0.0}.get(sampler.rpartition("_")[2], self.settings.sampler_arg)
        self._sampled_below = round(ratio * 2**64)

    def call(self, outer: Span | None, site: Callsite, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Span:
        if site.plain_for is self.capture and not kwargs and len(args) <= len(site.keys):
            values, show = [], self.capture.argument  # `Callsite.capture` in line, for the commonest call.
            for value in args:
                values.append(show(value))
            span = self.start(outer, site, values, None)
        else:
            span = self.start(outer, site, *site.capture(self.capture, args, kwargs))
        span.call = args, kwargs
        return span

    def step(self, span: Span, site: Callsite, arguments: list[Scalar | None], attributes: Attributes | None) -> Step:
        return Step(span, site, arguments, attributes)

    def start(
        self,
        outer: Span | None,
        site: Callsite,
        arguments: list[Scalar | None],
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span:
        """Begins a span and makes it current. `outer` is the value of `current`."""
        span, journal, context = self._new_span(), self.journal, get_context()
        if self._journals and (journal is None or journal.closed):
            journal = self._open_journal()
        span.session, span.site, span.journal, span.before, span.context_before = self, site, journal, outer, context
        if outer is not None and outer.open and outer.journal is journal:
            span.outer, span.root, flags = outer, outer.root or outer, 0
        else:
            outer, flags = self._process_parent if outer is None else outer if outer.span_id else None, LOCAL_ROOT
        if node_id is None and outer is not None:
            node_id = outer.node_id
        if node_id is not None:
            span.node_id = node_id

        above, ancestor = context.get(SPAN_KEY), None
        if self.tracer is not None:
            every = site.attributes.copy()
            if self._captures:
                every.update(zip(site.keys, arguments))  # type: ignore[arg-type]  # noqa: B905
            if attributes:
                every.update(attributes)
            if node_id is not None:
                every["diag.node.id"] = node_id
            if flags:
                every["diag.error.count"] = 0
            # The root of our own run never reaches the application's backend, so it cannot be a parent there.
            if above is None and self._process_parent is not None and self.plan.inherited.run is None:
                context = Context({**context, SPAN_KEY: (above := self._process_parent)})
            span.host = self.tracer.start_span(name or site.name, context, attributes=every)
            if journal is not None:
                parent, flags = _parent_in_host(span, above), flags | span.flags
        elif above is outer and not flags:
            assert outer is not None
            span.span_id, span.trace_id, parent = _bits(64).to_bytes(8, "big"), outer.trace_id, outer.span_id
            span.flags = flags = outer.flags
            if outer.trace_state:
                span.trace_state = outer.trace_state
        else:
            parent, remote = self._place(span, outer, above)
            flags |= span.flags | remote
        if journal is not None:
            if outer is not None and outer.span_id != parent:
                ancestor = outer.span_id
            journal.write(
                (
                    START, span.span_id, time_ns(), site.id, span.trace_id, parent, flags, node_id, arguments,
                    attributes, name, ancestor, span.trace_state,
                ),
                site,
            )  # fmt: skip
            if span.flags == SAMPLED:
                journal.owed += 1
        try:
            current.set(span)
            inside = Context(context)
            _put(inside, SPAN_KEY, span.host or span)
            set_context(inside)
        except BaseException:  # A signal. Nobody else could end the span, and it would stay current.
            span.finish()
            raise
        return span

    def _place(self, span: Span, outer: Span | None, above: Any) -> tuple[bytes | None, int]:
        """Finds the trace of a root, or of a span below another library's. Returns its parent and REMOTE_PARENT."""
        span.span_id = _bits(64).to_bytes(8, "big")
        foreign = above.get_span_context() if above is not None and above is not outer else None
        # A local span that records nothing is sent nowhere, so ours would hang from a gap.
        if foreign and foreign.is_valid and (outer is None or foreign.is_remote or above.is_recording()):
            span.trace_id, parent = foreign.trace_id.to_bytes(16, "big"), foreign.span_id.to_bytes(8, "big")
            sampled, remote, state = foreign.trace_flags.sampled, foreign.is_remote, foreign.trace_state.to_header()
        elif outer is not None:
            span.trace_id, parent = outer.trace_id, outer.span_id
            sampled, remote, state = outer.flags & SAMPLED, outer.is_remote, outer.trace_state
        else:
            span.trace_id, parent, sampled, remote, state = _bits(128).to_bytes(16, "big"), None, 0, False, None
        if parent is None or not self._follows_parent:
            sampled = int.from_bytes(span.trace_id[8:], "big") < self._sampled_below
        span.flags = SAMPLED if sampled else 0
        if state:
            span.trace_state = state
        return parent, REMOTE_PARENT if remote else 0

    def _open_journal(self) -> Journal:
        with Silence():
            destinations = [] if self.tracer else self.plan.destinations
            journal = self.journal = self.plan.runtime.sink or self.plan.outlet().writer(self.settings, destinations)
        return journal

    def root_ended_after_exit(self) -> None:
        """An exit handler that runs after ours has no later chance."""
        if threading.current_thread() is threading.main_thread():
            self.plan.runtime.finish()


def _parent_in_host(span: Span, above: Any) -> bytes | None:
    context = trace.INVALID_SPAN_CONTEXT if above is None else above.get_span_context()
    parent = context.span_id.to_bytes(8, "big") if context.is_valid else None
    if span.span_id in (parent, bytes(8)):  # A disabled tracer hands back its parent.
        span.span_id = _bits(64).to_bytes(8, "big")
    return parent


def _process_parent(plan: Plan) -> Span | None:
    text = tidy(os.environ.get("TRACEPARENT", ""))
    parent = trace_parent(text)
    if parent is None:
        if text:
            warn_once(
                f"TRACEPARENT: {text!r} is not valid: expected 00-<32 hex digits>-<16 hex digits>-01; ignoring it"
            )
        return None
    return Span.remote(parent, label(tidy(os.environ.get("TRACESTATE", "")), 512) or None, plan.inherited.node_id)
