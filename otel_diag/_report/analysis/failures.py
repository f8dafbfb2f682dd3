"""A run's failures taken together: which of them ended a process, and which are one failure seen in two processes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import chain

from ... import _schema as schema
from ..._journal import records
from ..._source.headline import short_type
from ..reading.run import Run
from ..reading.scanned_span import ScannedSpan
from ..reading.span_facts import is_command
from .findings import Finding, failures_in, time_of

# A failure is known by the span where it began, and by its number among that span's failures.
_FailureId = tuple[bytes, int]


class FailureCollector:
    """Takes a run's spans as they are read, and gives each failure once."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._failures: dict[_FailureId, Finding] = {}
        self._left_a_worker: list[_FailureId] = []
        self._failed_a_test: list[_FailureId] = []
        self._failed_a_cell: list[_FailureId] = []
        # For each process, the last of its outermost spans that an exception left.
        self._last_escapes: dict[int, tuple[ScannedSpan, records.Escape]] = {}
        self._last_root_start = 0

    def start_root(self, root: ScannedSpan) -> None:
        self._last_root_start = root.start.time

    def take(self, span: ScannedSpan) -> None:
        for number, failure in enumerate(failures_in(span)):
            self._failures[span.start.span, number] = failure
            failure.number = number
            # A test and its teardown may both fail, and the span names only the last as having left it.
            failure.failed_test = bool(span.get(schema.TEST))
        if span.escape and span.get(schema.TEST):
            self._failed_a_test.append((span.escape.origin, span.escape.index))
        elif span.escape and span.get(schema.CELL):
            self._failed_a_cell.append((span.escape.origin, span.escape.index))
        elif escape := span.escape:
            self._last_escapes[span.process.pid] = (span, escape)
            if not span.is_root:
                self._left_a_worker.append((escape.origin, escape.index))

    def failures(self) -> list[Finding]:
        """All failures in order of time. The run must have been read to its end."""
        for failure in filter(None, map(self._failures.get, self._failed_a_test)):
            failure.failed_test = True
        for failure in filter(None, map(self._failures.get, self._failed_a_cell)):
            failure.failed_cell = True
            failure.ended_run = self._run.cell is not None  # A report on one cell takes that cell for the run.
        for pid, uncaught in self._run.uncaught.items():
            if fatal := self._named_by(uncaught) if "origin" in uncaught else self._guess_uncaught(pid, uncaught):
                fatal.ended_process = True
                fatal.uncaught = uncaught
        for pid, (span, escape) in self._last_escapes.items():
            if pid not in self._run.uncaught and (fatal := self._what_led_to_exit(span, escape)):
                fatal.ended_run = True
        originals = [self._failures[each] for each in self._left_a_worker if each in self._failures]
        failures = _without_reprints(sorted(self._failures.values(), key=time_of))
        return _without_copies(failures, sorted(originals, key=time_of))

    def _named_by(self, uncaught: records.Attributes) -> Finding | None:
        named = (uncaught["origin"], uncaught.get("index"))
        matches = (each for (origin, number), each in self._failures.items() if (origin.hex(), number) == named)
        return next(matches, None)

    def _guess_uncaught(self, pid: int, uncaught: records.Attributes) -> Finding | None:
        """For a note that names no failure, the last one to escape is the only candidate."""
        if pid not in self._last_escapes:
            return None
        span, escape = self._last_escapes[pid]
        last = self._failures.get((escape.origin, escape.index))
        return last if last and (last.error_type == uncaught.get("type") or not self._went_on_after(span)) else None

    def _what_led_to_exit(self, span: ScannedSpan, escape: records.Escape) -> Finding | None:
        """The failure behind an exit code. Where the exit itself was not seen, it is the last thing that happened."""
        last = self._failures.get((escape.origin, escape.index))
        outcome = self._run.outcome
        is_main_process = span.is_root or (span.parent is not None and is_command(span.parent))
        if last is None or not (is_main_process and outcome.is_exit and outcome.is_bad):
            return None
        is_exit_unexplained = schema.ERROR_RAISED_AT not in self._run.exit and not self._run.uncaught
        return (
            last if last.error_type == "SystemExit" or (is_exit_unexplained and not self._went_on_after(span)) else None
        )

    def _went_on_after(self, span: ScannedSpan) -> bool:
        last_sibling_start = span.parent.last_child_start if span.parent else self._last_root_start
        return last_sibling_start > (span.end or 0)


def _without_reprints(failures: list[Finding]) -> list[Finding]:
    """Leaves out an exception that the program printed, and that then went on to be recorded or wrapped."""
    printed = {each for each in failures if each.span.get(schema.ENDING) == schema.ENDING_AFTER_PRINTING}
    recorded: set[str] = set()
    for failure in failures if printed else ():
        if failure not in printed:
            causes = failure.facts.get(schema.ERROR_CAUSES)
            recorded.add(_first_words(failure.error_type, failure.message))
            for cause in causes if isinstance(causes, list) else ():
                recorded.add(_first_words(*str(cause).split(" ", 2)[-1].partition(": ")[::2]))
    return [
        each for each in failures if each not in printed or _first_words(each.error_type, each.message) not in recorded
    ]


def _first_words(error_type: str, message: str) -> str:
    """An exception's text as far as every record of it has that."""
    return f"{short_type(error_type)}: {message.strip()}".partition("\n")[0]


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
            original = last_paired[text]
            # A worker that was spawned is only `python -c`, and the user knows it as a part of their script.
            if "-c" in original.span.process.command:
                original.pools_program = failure.program
            original.ended_run |= failure.ended_run
            original.failed_test |= failure.failed_test
            if failure.ended_process:
                original.ended_process = True
                original.pid = failure.pid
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
