"""Starts spans under one choice of settings, in standalone mode."""

from __future__ import annotations

import os
import random
import threading
from collections.abc import Sequence
from time import time_ns
from typing import TYPE_CHECKING, Any

from .._guard import Silence, warn_once
from .._journal.records import LOCAL_ROOT, REMOTE_PARENT, SAMPLED, START
from .._settings.grammar import tidy
from .._settings.inherited import trace_parent
from .._values import Attributes, Scalar
from .._values.capture import Capture
from .._values.text import label
from .nodes import start_node
from .otel import SPAN_KEY, Context, get_context, set_context
from .runtime import set_current
from .span import Span

if TYPE_CHECKING:
    from .._journal.writer import Journal
    from .callsite import Callsite
    from .plan import Plan

# Our own generator: the global one is the program's, which may seed it and expects its numbers in order.
_generator = random.Random()
random_bits = _generator.getrandbits
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_generator.seed)


class Session:
    start_node = start_node  # Reached through here, so that it is not imported while tracing is off.

    def __init__(self, plan: Plan) -> None:
        self.plan, self.settings = plan, plan.settings
        self.capture = Capture(plan.settings)
        self.journal: Journal | None = plan.runtime.sink
        self._destinations = plan.destinations
        self._process_parent = None if plan.runtime.sink else _process_parent(plan)
        sampler = "always_on" if plan.runtime.sink else self.settings.sampler
        self._follows_parent = sampler.startswith("parentbased_")
        ratio = {"on": 1.0, "off": 0.0}.get(sampler.rpartition("_")[2], self.settings.sampler_arg)
        self._sampled_below = round(ratio * 2**64)

    def start(
        self,
        outer: Span | None,
        site: Callsite,
        arguments: Sequence[Scalar | None],
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span:
        """Begins a span and makes it current. `outer` is the value of `current`."""
        journal = self.journal
        if journal is None or journal.closed:
            journal = self._open_journal()
        span = Span()
        span.session = self
        span.site = site
        span.journal = journal
        span.before = outer
        span.context_before = context = get_context()
        span.span_id = span_id = random_bits(64).to_bytes(8, "big")
        above = context.get(SPAN_KEY)
        if above is outer and outer is not None and outer.open and outer.journal is journal:
            # Directly below one of ours, as nearly every span is: what `_nest` and `_place` would find, but sooner.
            span.outer = outer
            span.root = outer.root or outer
            span.trace_id = outer.trace_id
            span.flags = flags = outer.flags
            span.trace_state = outer.trace_state
            span.node_id = outer.node_id if node_id is None else node_id
            parent: bytes | None = outer.span_id
            ancestor = None
        else:
            outer, flags = self._nest(span, outer, node_id)
            parent, remote = self._place(span, outer, above)
            flags |= span.flags | remote
            ancestor = outer.span_id if outer is not None and outer.span_id != parent else None
        journal.write(
            (
                START, span_id, time_ns(), site.id, span.trace_id, parent, flags, span.node_id, arguments, attributes,
                name, ancestor, span.trace_state,
            ),
            site,
        )  # fmt: skip
        if flags & SAMPLED:
            journal.owed += 1
        try:
            set_current(span)
            set_context(Context({**context, SPAN_KEY: span}))
        except BaseException:  # A signal. Nobody else could end the span, and it would stay current.
            span.finish()
            raise
        return span

    def _nest(self, span: Span, outer: Span | None, node_id: int | str | None) -> tuple[Span | None, int]:
        """Returns our nearest span above, which may be another process's, and LOCAL_ROOT unless it holds this one."""
        if outer is not None and outer.open and outer.journal is span.journal:
            span.outer, span.root, flags = outer, outer.root or outer, 0
        else:
            outer, flags = self._process_parent if outer is None else outer if outer.span_id else None, LOCAL_ROOT
        span.node_id = outer.node_id if node_id is None and outer is not None else node_id
        return outer, flags

    def _place(self, span: Span, outer: Span | None, above: Any) -> tuple[bytes | None, int]:
        """Finds the trace of a root, or of a span below another library's. Returns its parent and REMOTE_PARENT."""
        foreign = above.get_span_context() if above is not None and above is not outer else None
        # A local span that records nothing is sent nowhere, so ours would hang from a gap.
        if foreign and foreign.is_valid and (outer is None or foreign.is_remote or above.is_recording()):
            span.trace_id, parent = foreign.trace_id.to_bytes(16, "big"), foreign.span_id.to_bytes(8, "big")
            sampled, remote, state = foreign.trace_flags.sampled, foreign.is_remote, foreign.trace_state.to_header()
        elif outer is not None:
            span.trace_id, parent = outer.trace_id, outer.span_id
            sampled, remote, state = outer.flags & SAMPLED, outer.is_remote, outer.trace_state
        else:
            span.trace_id, parent, sampled, remote, state = random_bits(128).to_bytes(16, "big"), None, 0, False, None
        if parent is None or not self._follows_parent:
            sampled = int.from_bytes(span.trace_id[8:], "big") < self._sampled_below
        span.flags, span.trace_state = SAMPLED if sampled else 0, state or None
        return parent, REMOTE_PARENT if remote else 0

    def _open_journal(self) -> Journal:
        with Silence():
            self.journal = self.plan.runtime.sink or self.plan.outlet().writer(self.settings, self._destinations)
            return self.journal

    def root_ended_after_exit(self) -> None:
        """An exit handler that runs after ours has no later chance."""
        if threading.current_thread() is threading.main_thread():
            self.plan.runtime.finish()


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
