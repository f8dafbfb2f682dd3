"""Spans that know their ancestors, and not their descendants, so that keeping one keeps little else alive."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from ... import _schema as schema
from ..._journal import records
from ..._journal.spans import EventData, SiteData, SpanData
from .run import Run
from .span_facts import is_node

# A finding comes with this many of the steps that led to it.
MAX_STEPS = 100
_PROBLEM_LEVELS = ("warning", "error", "critical")


def problem_level(event: EventData) -> str | None:
    """The level of a log message or a diagnostic, if that is a warning or worse."""
    level = event.own.get(schema.LOG_LEVEL)
    if not level and event.name == schema.DIAGNOSTIC_EVENT:
        level = event.own.get(schema.LEVEL)
    return str(level) if level in _PROBLEM_LEVELS else None


class ScannedSpan(SpanData):
    """A span with a reference to its parent. It keeps only its problems, the steps before them and running steps."""

    __slots__ = (
        "_enclosing_node", "_highest_ancestor", "_recent_steps", "children_seconds", "is_node", "is_root",
        "last_child_start", "parent",
    )  # fmt: skip

    def __init__(self, start: records.Start, site: SiteData, process: records.ProcessInfo) -> None:
        SpanData.__init__(self, start, site, process)
        self.is_node = is_node(self)
        self.is_root = False
        # This is None for a root, and for a span whose parent had already ended, until `attach_ancestors` finds it.
        self.parent: ScannedSpan | None = None
        self.last_child_start = 0
        self.children_seconds = 0.0
        # These two spare a walk through the ancestors. They cover those that were open when this span started.
        self._enclosing_node: ScannedSpan | None = None
        self._highest_ancestor: ScannedSpan | None = None
        self._recent_steps: deque[EventData] | None = None

    def start_inside(self, parent: ScannedSpan) -> None:
        self.parent = parent
        self._enclosing_node = parent if parent.is_node else parent._enclosing_node
        self._highest_ancestor = parent._highest_ancestor or parent
        parent.last_child_start = self.start.time

    @property
    def top(self) -> ScannedSpan:
        """The highest ancestor that is known, or else the span itself."""
        span = self._highest_ancestor or self
        return span if span.parent is None else span.parent.top

    @property
    def node(self) -> ScannedSpan | None:
        """The span itself if it is a node, else its nearest node."""
        if self.is_node:
            return self
        if self._enclosing_node is not None:
            return self._enclosing_node
        ended_ancestor = (self._highest_ancestor or self).parent
        return ended_ancestor and ended_ancestor.node

    @property
    def is_in_passing_test(self) -> bool:
        outcomes = (span.get(schema.TEST_OUTCOME) for span in self.outwards())
        return any(outcome not in (None, schema.TEST_FAILED) for outcome in outcomes)

    def outwards(self) -> Iterator[ScannedSpan]:
        """The span itself, then its ancestors."""
        span: ScannedSpan | None = self
        while span is not None:
            yield span
            span = span.parent

    @property
    def events(self) -> list[EventData]:
        kept = self._events or []
        return [*kept, *self._recent_steps] if self._recent_steps else kept

    def add_event(self, event: EventData) -> None:
        if self._recent_steps is None:
            self._recent_steps = deque()
        if event.site:
            self._recent_steps.append(event)
            if len(self._recent_steps) > MAX_STEPS and (oldest := self._recent_steps.popleft()).running:
                super().add_event(oldest)
        elif schema.ERROR_ORIGIN in event.own or problem_level(event):
            while self._recent_steps:
                super().add_event(self._recent_steps.popleft())
            super().add_event(event)


def read_with_parents(run: Run) -> Iterator[tuple[ScannedSpan, bool]]:
    """Like `Run.read`, with each span tied to its parent if that was open when the span started."""
    open_spans: dict[bytes | None, ScannedSpan] = {}
    first: ScannedSpan | None = None
    for span, is_complete in run.read(ScannedSpan):
        if is_complete:
            open_spans.pop(span.start.span, None)
        else:
            first = first or span
            if parent := open_spans.get(span.parent_id):
                span.start_inside(parent)
            else:
                span.is_root = _has_no_parent_in_run(span, first)
            open_spans[span.start.span] = span
        yield span, is_complete


def _has_no_parent_in_run(span: ScannedSpan, first: ScannedSpan) -> bool:
    """Tells a root from a span whose parent has ended, without remembering every span that has."""
    if span.parent_id in (None, first.parent_id):
        return True
    if not span.start.flags & records.LOCAL_ROOT:
        return False
    if span.start.flags & records.REMOTE_PARENT:
        return span.process.top  # Only the top process can have a parent from outside the run.
    # The parent is in this process, so it is either the application's own span or one of ours that has ended.
    return bool(span.start.flags & records.HOSTED) or span.start.trace != first.start.trace
