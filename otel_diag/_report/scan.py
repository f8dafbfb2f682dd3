"""One pass over a run that finds what went wrong. Its memory follows the findings and the open spans."""

from __future__ import annotations

from dataclasses import dataclass

from .catalog import Choice
from .failures import FailureCollector
from .findings import Finding, has_warning, time_of, unfinished_work, warnings_in
from .lookup import attach_ancestors
from .run import Run
from .scanned_span import ScannedSpan, read_with_parents
from .timings import Timings, Total


@dataclass
class Scan:
    """What a pass over a run found. Every report takes its failures from here, so that all count them alike."""

    run: Run
    first_root: ScannedSpan | None
    failures: list[Finding]
    warnings: list[Finding]
    innermost_open: list[ScannedSpan]  # Spans that a death cut short or that are open now, with no such span inside.
    stages: list[Total]
    slowest: list[Total]

    @property
    def failure_count(self) -> int:
        return len(self.failures) + self.run.trimmed_failures

    @property
    def unfinished(self) -> list[Finding]:
        return [unfinished_work(span) for span in self.innermost_open if span.unfinished]

    @property
    def has_failed(self) -> bool:
        return self.run.outcome.is_bad or bool(self.failure_count or self.unfinished)

    @property
    def foremost_failure(self) -> Finding | None:
        """The failure that ended the run, else the first."""
        # An exit with a code only reports what went wrong before it.
        fatal = (each for each in self.failures if each.ended_run and each.error_type != "SystemExit")
        return next(fatal, self.failures[0] if self.failures else None)

    @property
    def first_problem(self) -> ScannedSpan | None:
        """The span at which a user should look first."""
        cut_short = next((span for span in self.innermost_open if span.unfinished), None)
        failure = self.foremost_failure
        if failure is None or (cut_short and self.run.outcome.is_bad and not failure.ended_run):
            return cut_short
        return failure.span


def scan_run(choice: Choice) -> Scan:
    run = Run(choice)
    collector = FailureCollector(run)
    timings = Timings(run)
    first_root = None
    warnings: list[Finding] = []
    not_ended: list[ScannedSpan] = []
    for span, is_complete in read_with_parents(run):
        if is_complete:
            timings.take(span)
            if span.status or span.escape:
                collector.take(span)
            if has_warning(span):
                warnings += warnings_in(span)
            if span.unfinished or span.end is None:
                not_ended.append(span)
        else:
            timings.start(span)
            if span.is_root:
                first_root = first_root or span
                collector.start_root(span)

    failures = collector.failures()
    warnings.sort(key=time_of)
    parent_ids = {span.parent_id for span in not_ended}
    innermost_open = [span for span in not_ended if span.start.span not in parent_ids]
    attach_ancestors(choice, [*innermost_open, *(finding.span for finding in (*failures, *warnings))])
    innermost_open.sort(key=_place_in_tree)
    return Scan(run, first_root, failures, warnings, innermost_open, timings.stages(), timings.slowest())


def _place_in_tree(span: ScannedSpan) -> list[int]:
    return [each.start.time for each in span.outwards()][::-1]
