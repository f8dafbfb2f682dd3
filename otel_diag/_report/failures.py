"""A run's failures taken together: which of them ended it, and which are one failure seen in two processes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import chain

from .._journal import records
from .findings import Finding, failures_in, time_of
from .run import Run
from .scanned_span import ScannedSpan
from .span_facts import is_command

# A failure is known by the span where it began, and by its number among that span's failures.
_FailureId = tuple[bytes, int]


class FailureCollector:
    """Takes a run's spans as they are read, and gives each failure once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._failures: dict[_FailureId, Finding] = {}
        self._left_a_worker: list[_FailureId] = []
        # For each process, the last of its outermost spans that an exception left.
        self._last_escapes: dict[int, tuple[ScannedSpan, records.Escape]] = {}
        self._last_root_start = 0

    def start_root(self, root: ScannedSpan) -> None:
        self._last_root_start = root.start.time

    def take(self, span: ScannedSpan) -> None:
        for number, failure in enumerate(failures_in(span)):
            self._failures[span.start.span, number] = failure
        if escape := span.escape:
            self._last_escapes[span.process.pid] = (span, escape)
            if not span.is_root:
                self._left_a_worker.append((escape.origin, escape.index))

    def failures(self) -> list[Finding]:
        """All failures in order of time. The run must have been read to its end."""
        if self._run.outcome.is_bad:
            for span, escape in self._last_escapes.values():
                if fatal := self._what_ended_process(span, escape):
                    fatal.ended_run = True
        originals = [self._failures[each] for each in self._left_a_worker if each in self._failures]
        return _without_copies(sorted(self._failures.values(), key=time_of), sorted(originals, key=time_of))

    def _what_ended_process(self, span: ScannedSpan, escape: records.Escape) -> Finding | None:
        uncaught = self._run.uncaught.get(span.process.pid)
        if uncaught is not None and "origin" in uncaught:
            named = (uncaught["origin"], uncaught.get("index"))
            matches = (each for (origin, number), each in self._failures.items() if (origin.hex(), number) == named)
            return next(matches, None)

        # Nothing names the failure, so the last one to escape is the only candidate.
        last = self._failures.get((escape.origin, escape.index))
        if last is None:
            return None
        last_sibling_start = span.parent.last_child_start if span.parent else self._last_root_start
        went_on = last_sibling_start > (span.end or 0)
        if uncaught is not None:
            return last if last.error_type == uncaught.get("type") or not went_on else None
        is_main_process = span.is_root or (span.parent is not None and is_command(span.parent))
        led_to_exit = last.error_type == "SystemExit" or not went_on
        return last if is_main_process and led_to_exit and self._run.outcome.is_exit else None


def _without_copies(failures: list[Finding], originals: list[Finding]) -> list[Finding]:
    """Leaves out the copies that pools raise of their workers' exceptions, which no process can recognise alone."""
    unpaired: dict[tuple[str, str], list[Finding]] = {}
    for original in originals:
        unpaired.setdefault((original.error_type, original.message), []).append(original)
    last_paired: dict[tuple[str, str], Finding] = {}
    original_of: dict[Finding, Finding] = {}

    kept = []
    for failure in failures:
        text = (failure.error_type, failure.message)
        if failure.from_worker and (paired := _take_original(unpaired.get(text, []), failure)):
            # With pools inside pools, the original may itself be a copy.
            last_paired[text] = original_of[failure] = original_of.get(paired, paired)
        # A future raises its one exception as often as it is asked, so a copy needs no original of its own.
        if failure.from_worker and text in last_paired:
            last_paired[text].ended_run |= failure.ended_run
        else:
            kept.append(failure)
    return kept


def _take_original(candidates: list[Finding], copy: Finding) -> Finding | None:
    """Removes and returns the worker's failure that `copy` is a copy of.

    `map` raises the first failure of its tasks, so the earliest one since the copy's span began is preferred.
    """
    since = bisect_left(candidates, copy.span.start.time, key=time_of)
    until = bisect_right(candidates, copy.time, key=time_of)
    for position in chain(range(since, until), range(since)):
        if candidates[position].span.process != copy.span.process:
            return candidates.pop(position)
    return None
