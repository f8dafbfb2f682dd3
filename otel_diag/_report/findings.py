"""What went wrong in a run: failures, each counted once at its origin, warnings, and unfinished work."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

from .. import _schema as schema
from .._journal.spans import EventData, SpanData
from .run import Run, describe_node, is_command, is_node


@dataclass
class Finding:
    span: SpanData
    node: SpanData | None
    time: int
    level: str  # "error" or "warning"
    kind: str  # The error code, else the rule or the type of exception.
    message: str
    error_type: str = ""
    stack: str = ""
    ended_run: bool = False
    logged_as: str = "warning"  # A warning may be an error that was only logged.

    def describe(self) -> dict[str, Any]:
        return {
            "trace_id": self.span.start.trace.hex(),
            "span_id": self.span.start.span.hex(),
            "span": self.span.name,
            "kind": self.kind,
            "message": self.message,
            "ended_run": self.ended_run,
            "node": describe_node(self.node),
            "source": self.source,
            "raised_at": self.raised_at,
        }

    @property
    def raised_at(self) -> str | None:
        frames = re.findall(r'^  File "(.*)", line (\d+), in ', self.stack, re.MULTILINE)
        return ":".join(frames[-1]) if frames else None

    @property
    def source(self) -> Any:
        """The model's line."""
        return self.span.get(schema.SOURCE) or (self.node and self.node.get(schema.NODE_SOURCE))


def failures(run: Run) -> list[Finding]:
    """In order of time."""
    found: dict[tuple[bytes, int], Finding] = {}
    escapes = []
    for span in run.spans:
        if span.escape:
            escapes.append(span)
        if span.status and span.get(schema.ERROR_ORIGIN):
            origins = (event for event in span.events if event.own.get(schema.ERROR_ORIGIN))
            for index, event in enumerate(origins):
                found[span.start.span, index] = _failure(run, span, event)
    last_of_process = {span.process.pid: span for span in sorted(escapes, key=lambda span: span.end or 0)}
    for root in last_of_process.values() if run.ended_badly else ():
        if fatal := _ended_process(run, root, found):
            fatal.ended_run = True
    _merge_reraised(run, found, escapes)
    return sorted(found.values(), key=_time)


def _failure(run: Run, span: SpanData, event: EventData) -> Finding:
    own = event.own
    error_type = str(own.get(schema.EXCEPTION_TYPE, ""))
    kind, message = str(own.get(schema.ERROR_CODE, error_type)), str(own.get(schema.EXCEPTION_MESSAGE, ""))
    return Finding(
        span,
        run.node_of(span),
        event.time,
        "error",
        kind,
        message,
        error_type,
        str(own.get(schema.EXCEPTION_STACKTRACE, "")),
    )


def _ended_process(run: Run, root: SpanData, found: dict[tuple[bytes, int], Finding]) -> Finding | None:
    """`root` is the last of its process that an exception left."""
    assert root.escape is not None
    last, uncaught = found.get((root.escape.origin, root.escape.index)), run.uncaught.get(root.process.pid)
    if uncaught is not None and "origin" in uncaught:
        named = uncaught["origin"], uncaught.get("index")
        return next((each for (origin, index), each in found.items() if (origin.hex(), index) == named), None)
    if last is None:
        return None
    if uncaught is not None:  # A note that names only the type.
        return last if last.error_type == uncaught.get("type") or not _went_on_after(run, root) else None
    exited = last.error_type == "SystemExit" or not _went_on_after(run, root)
    return last if exited and run.outcome.startswith("exit") and _is_main(run, root) else None


def _is_main(run: Run, root: SpanData) -> bool:
    parent = run.parent(root)
    return parent is None or is_command(parent)


def _went_on_after(run: Run, root: SpanData) -> bool:
    parent = run.parent(root)
    return any(each.start.time > (root.end or 0) for each in (run.children(parent) if parent else run.roots))


def _merge_reraised(run: Run, found: dict[tuple[bytes, int], Finding], escapes: list[SpanData]) -> None:
    """A pool raises a copy of its worker's exception, which no process can recognise alone."""
    left_a_root = (
        found.get((root.escape.origin, root.escape.index)) for root in escapes if root.escape and run.parent(root)
    )
    unpaired: dict[tuple[str, str], list[Finding]] = {}
    for failure in sorted(filter(None, left_a_root), key=_time):
        unpaired.setdefault((failure.error_type, failure.message), []).append(failure)
    paired: dict[tuple[str, str], Finding] = {}
    first_of: dict[int, Finding] = {}  # With pools inside pools, an original may itself be a copy.
    for key, copy in sorted(found.items(), key=lambda item: item[1].time):
        if "RemoteTraceback" not in copy.stack:
            continue
        alike = copy.error_type, copy.message
        if original := _take_original(unpaired.get(alike, []), copy):
            paired[alike] = first_of[id(copy)] = first_of.get(id(original), original)
        if alike in paired:  # A future raises its one exception as often as it is asked.
            paired[alike].ended_run |= copy.ended_run
            del found[key]


def _take_original(alike: list[Finding], copy: Finding) -> Finding | None:
    """The earliest since the copy's span began, as `map` would raise it; else the earliest of all."""
    since, until = bisect_left(alike, copy.span.start.time, key=_time), bisect_right(alike, copy.time, key=_time)
    for at in chain(range(since, until), range(since)):
        if alike[at].span.process != copy.span.process:
            return alike.pop(at)
    return None


def _time(finding: Finding) -> int:
    return finding.time


def warnings(run: Run) -> list[Finding]:
    """Includes errors that were only logged."""
    found = []
    for span in run.spans:
        if not span.status and span.get(schema.LEVEL) == "warning" and span.get(schema.REPORTED):
            rule, message = str(span.get(schema.RULE_ID)), str(span.get(schema.MESSAGE))
            found.append(Finding(span, run.node_of(span), span.start.time, "warning", rule, message))
        for event in span.events:
            own = event.own
            level = own.get(schema.LOG_LEVEL) or (own.get(schema.LEVEL) if event.name == "diagnostic" else None)
            if level == "warning" or (level in ("error", "critical") and not span.get(schema.ERROR_ORIGIN)):
                kind = str(own.get(schema.ERROR_CODE) or own.get(schema.RULE_ID) or "")
                message = str(own.get(schema.LOG_MESSAGE, own.get(schema.MESSAGE, "")))
                found.append(
                    Finding(span, run.node_of(span), event.time, "warning", kind, message, logged_as=str(level))
                )
    return sorted(found, key=_time)


def innermost_open(run: Run) -> list[SpanData]:
    """The spans that a death cut short, or that are open now, and that have no such span inside them."""

    def is_open(span: SpanData) -> bool:
        return span.unfinished or span.end is None

    return [span for span in run.spans if is_open(span) and not any(map(is_open, run.children(span)))]


def unfinished(run: Run) -> list[Finding]:
    return [
        Finding(span, run.node_of(span), span.start.time, "error", "unfinished", span.message)
        for span in innermost_open(run)
        if span.unfinished
    ]


def describe_open(run: Run, spans: list[SpanData]) -> list[dict[str, Any]]:
    running_steps = cache(lambda span: span.running_steps)  # Open spans share ancestors, which may have many events.
    return [_describe_open(run, span, running_steps) for span in spans]


def _describe_open(run: Run, span: SpanData, running_steps: Callable[[SpanData], list[EventData]]) -> dict[str, Any]:
    path = [span, *run.ancestors(span)]
    call = next((each for each in path if each.get(schema.KIND) == "call" and not is_command(each)), None)
    steps = [event for each in path for event in running_steps(each)]
    step = max(steps, key=lambda event: event.time, default=None)
    return {
        "trace_id": span.start.trace.hex(),
        "span_id": span.start.span.hex(),
        "span": span.name,
        "pid": span.process.pid,
        "state": "unfinished" if span.unfinished else "open",
        "seconds": run.seconds(span),
        "signal": span.get(schema.EXIT_SIGNAL),
        "node": describe_node(next(filter(is_node, path), None)),
        "call": call and _place(call.name, call.site.attributes),
        "step": step and _place(step.name, step.attributes),
    }


def _place(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    file = attributes.get(schema.FILE_PATH)
    return {"name": name, "location": file and f"{file}:{attributes.get('code.line.number')}"}


def foremost(found: list[Finding]) -> Finding | None:
    """The failure that ended the run, else the first. An exit with a code only reports what went before."""
    return next((each for each in found if each.ended_run and each.error_type != "SystemExit"), next(iter(found), None))


def first_problem(run: Run, failure: Finding | None) -> SpanData | None:
    """Where a user should look first."""
    cut_short = next((span for span in innermost_open(run) if span.unfinished), None)
    fatal = cut_short and run.ended_badly and not (failure and failure.ended_run)
    return cut_short if fatal or failure is None else failure.span
