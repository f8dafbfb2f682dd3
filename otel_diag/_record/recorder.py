"""Starts spans in standalone mode, where otel_diag makes the ids, samples and journals by itself."""

from __future__ import annotations

import random
import threading
from collections.abc import Callable
from time import time_ns
from typing import TYPE_CHECKING, Any

from .._base import register_at_fork
from .._journal.records import HOSTED, LOCAL_ROOT, RANDOM_TRACE_ID, REMOTE_PARENT, SAMPLED, START, flags_from_w3c
from .._settings.inherited import Inherited
from .._settings.table import Settings
from .._values import Attributes
from .._values.capture import Capture
from .._values.conversion_names import ConversionNames
from .callsite import Arguments, Callsite
from .context import set_current_span
from .conversions import running_conversion
from .nodes import start_node
from .otel_context import otel
from .sampling import Sampler, parent_of_process
from .span import Span

if TYPE_CHECKING:
    from .._journal.writer import Journal

# Ids come from a generator of our own. The global one is the program's, which may seed it and expects its numbers.
_generator = random.Random()
random_bits = _generator.getrandbits
register_at_fork(after_in_child=_generator.seed)


class Recorder:
    """Starts spans under one choice of settings. A span's children get its recorder, even after a `configure()`."""

    # Callers reach this through a recorder, so that its module is not imported while tracing is off.
    start_node = start_node

    def __init__(
        self,
        settings: Settings,
        parent_of_roots: Callable[[], Span | None],
        open_journal: Callable[[], Journal],
        close_journals: Callable[[], None],
        *,
        samples_everything: bool = False,
        is_sent: bool = True,
    ) -> None:
        """`parent_of_roots` gives the parent of spans that have no other."""
        self.settings = settings
        self.capture = Capture(settings)
        self.conversion_names = ConversionNames()
        self._parent_of_roots = parent_of_roots
        self._open_journal = open_journal
        self._close_journals = close_journals
        self._journal: Journal | None = None
        self._unsent_flag = 0 if is_sent else HOSTED  # No shipper sends a span with that flag.
        self._sampler = Sampler(settings, samples_everything=samples_everything)

    def start(
        self,
        current: Span | None,
        site: Callsite,
        arguments: Arguments,
        attributes: Attributes | None,
        name: str | None = None,
        node_id: int | str | None = None,
    ) -> Span:
        """Begins a span below `current`, and makes it current in its place."""
        journal = self._journal
        if journal is None or journal.closed:
            journal = self._journal = self._open_journal()
        span = Span()
        span.recorder = self
        span.site = site
        span.journal = journal
        span.previous_current = current
        span.span_id = span_id = random_bits(64).to_bytes(8, "big")
        otel_context = otel_parent = None
        # A root looks for itself, in case the program has removed the import hook.
        if otel.is_loaded or (current is None and otel.load_if_imported()):
            span.previous_otel_context = otel_context = otel.get()
            otel_parent = otel_context.get(otel.span_key)
        has_other_parent = otel_parent is not current and otel_parent is not None
        if not has_other_parent and current is not None and current.is_open and current.journal is journal:
            # Nearly every span is directly below one of ours. The other branch gives the same, two calls later.
            span.enclosing = current
            span.root = current.root or current
            span.trace_id = current.trace_id
            span.flags = flags = current.flags
            span.trace_state = current.trace_state
            span.node_id = current.node_id if node_id is None else node_id
            parent_id: bytes | None = current.span_id
            ancestor_id = None
        else:
            ancestor, root_flag = self._nest(span, current, node_id)
            parent_id, remote_flag = self._join_trace(span, ancestor, otel_parent)
            flags = span.flags | root_flag | remote_flag
            ancestor_id = ancestor.span_id if ancestor is not None and ancestor.span_id != parent_id else None
        # This is a `records.Start`, as a plain tuple because that is several times quicker to build.
        journal.write(
            (
                START, span_id, time_ns(), site.id, span.trace_id, parent_id, flags, span.node_id, arguments,
                attributes, name, ancestor_id, span.trace_state,
            ),
            site,
        )  # fmt: skip
        if flags & SAMPLED and not flags & HOSTED:
            journal.spans_to_send += 1
        try:
            set_current_span(span)
            if otel_context is not None:
                otel.set(otel.make({**otel_context, otel.span_key: span}))
        except BaseException:
            # A signal handler has raised. The caller never gets this span, so it would stay current for ever.
            span.finish()
            raise
        return span

    def root_ended_during_exit(self) -> None:
        """Closes the journal and sends this span now. Our atexit handler has already run, so nothing else will."""
        if threading.current_thread() is threading.main_thread():
            self._close_journals()

    def flush_before_exit(self, seconds: float) -> None:
        """Hands over what only this process's memory holds. Here all is in the journal already."""

    def _nest(self, span: Span, current: Span | None, node_id: int | str | None) -> tuple[Span | None, int]:
        """Places a span among ours. Returns our nearest span above it, and LOCAL_ROOT if that does not enclose it.

        A span that has ended, or that belongs to another process, is an ancestor but encloses nothing.
        """
        ancestor = current
        root_flag = LOCAL_ROOT
        if current is None:
            ancestor = self._parent_of_roots()
        elif current.is_open and current.journal is span.journal:
            span.enclosing = current
            span.root = current.root or current
            root_flag = 0
        elif not current.span_id:
            ancestor = None  # It is a `Span.no_parent()`.
        span.node_id = ancestor.node_id if node_id is None and ancestor is not None else node_id
        if root_flag and ancestor is not None:
            span.conversion = running_conversion(ancestor)
        return ancestor, root_flag

    def _join_trace(self, span: Span, ancestor: Span | None, otel_parent: Any) -> tuple[bytes | None, int]:
        """Gives a span its trace and decides on sampling. Returns its parent's id, and REMOTE_PARENT if that is so."""
        foreign = _foreign_parent(otel_parent, ancestor)
        parent_id = None
        parent_flags = 0
        is_remote = False
        if foreign is not None:
            span.trace_id = foreign.trace_id.to_bytes(16, "big")
            span.trace_state = foreign.trace_state.to_header() or None
            parent_id = foreign.span_id.to_bytes(8, "big")
            parent_flags = flags_from_w3c(foreign.trace_flags)
            is_remote = foreign.is_remote
        elif ancestor is not None:
            span.trace_id = ancestor.trace_id
            span.trace_state = ancestor.trace_state or None
            parent_id = ancestor.span_id
            parent_flags = ancestor.flags
            is_remote = ancestor.is_remote
        else:
            span.trace_id = random_bits(128).to_bytes(16, "big")
        is_parent_sampled = None if parent_id is None else bool(parent_flags & SAMPLED)
        is_sampled = self._sampler.is_sampled(span.trace_id, is_parent_sampled)
        span.flags = (SAMPLED if is_sampled else 0) | (parent_flags & RANDOM_TRACE_ID) | self._unsent_flag
        return parent_id, REMOTE_PARENT if is_remote else 0


def _foreign_parent(otel_parent: Any, ancestor: Span | None) -> Any:
    """The SpanContext of another library's span, if that span is to be the parent. Otherwise None."""
    if otel_parent is None or otel_parent is ancestor:
        return None
    foreign = otel_parent.get_span_context()
    if not foreign or not foreign.is_valid:
        return None
    # A local span that records nothing is sent nowhere. Below it, ours would have a parent that Jaeger lacks.
    return foreign if ancestor is None or foreign.is_remote or otel_parent.is_recording() else None


def parent_from_environment(inherited: Inherited) -> Span | None:
    """The span of another process below which this one was started."""
    parent, trace_state = parent_of_process(inherited)
    return Span.remote(parent, trace_state, inherited.node_id, inherited.conversion) if parent else None
