"""One pass over a run that finds what went wrong. Its memory follows the findings and the open spans."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from ... import _schema as schema
from ..._codec import DecodeError, from_json
from ..._journal import fixes
from ..._journal.fixes import FixSearch
from ..._journal.verdicts import Verification
from ..reading.catalog import Choice
from ..reading.lookup import attach_ancestors
from ..reading.run import Run
from ..reading.scanned_span import ScannedSpan, read_with_parents
from ..reading.span_facts import is_command
from .conversions import Conversion, ConversionCollector
from .failures import FailureCollector
from .findings import Finding, has_warning, open_work, time_of, warnings_in
from .node_notes import NodeNotes
from .root_cause import is_probe, mark_what_ended_the_run
from .timings import Timings
from .verifications import Verdicts


@dataclass
class Scan:
    """What a pass over a run found. Every report takes its failures from here, so that all count them alike."""

    run: Run
    first_root: ScannedSpan | None
    failures: list[Finding]
    warnings: list[Finding]
    open_work: list[Finding]  # Spans that a death cut short or that are open now, with no such span inside.
    timings: Timings
    conversions: list[Conversion] = field(default_factory=list)
    run_name: str | None = None  # That of `run --name`.
    node_notes: NodeNotes = field(default_factory=NodeNotes)
    verifications: list[Verification] = field(default_factory=list)
    fix_search: FixSearch | None = None

    @property
    def failure_count(self) -> int:
        return len(self.failures) + self.run.trimmed_failures

    @property
    def unfinished(self) -> list[Finding]:
        return [work for work in self.open_work if work.death]

    @property
    def has_failed(self) -> bool:
        return self.run.outcome.is_bad or bool(self.failure_count or self.unfinished)

    @property
    def foremost_failure(self) -> Finding | None:
        """The failure that ended the run, else one that failed a test or was printed last, else the first."""
        # An exit with a code only reports what went wrong before it.
        fatal = (each for each in self.failures if each.ended_run and not _is_bare_exit(each))
        of_tests = (each for each in self.failures if each.failed_test)
        printed = (each for each in self.failures[::-1] if each.span.get(schema.ENDING) == schema.ENDING_AFTER_PRINTING)
        return next(chain(fatal, of_tests, printed, self.failures), None)

    @property
    def answer(self) -> Finding | None:
        """The failure or the unfinished work at which a user should look first."""
        failure = self.foremost_failure
        fatal = [each for each in (failure, *self.unfinished) if each and each.ended_run]
        if fatal:
            return min(fatal, key=lambda each: (each.follows_another, each.ended_at))
        cut_short = next(iter(self.unfinished), None)
        if failure is None or (cut_short and self.run.outcome.is_bad and not failure.failed_test):
            return cut_short
        return failure

    @property
    def first_problem(self) -> ScannedSpan | None:
        """The span to show first. For a failure in a call, that is its node, which has the links to the producers."""
        answer = self.answer
        if answer is None:
            # A run that hangs has no failure yet, and what its user looks for is the work that is open now.
            open_now = [work.span for work in self.open_work if not is_command(work.span)]
            return next((span.node for span in open_now if span.node), next(iter(open_now), None))
        if answer.located and answer.node_span:
            return answer.node_span
        node = answer.span.node
        return node if node is not None and node.get(schema.ERROR_SUMMARY) else answer.span


def _is_bare_exit(failure: Finding) -> bool:
    return failure.error_type == "SystemExit" and failure.message.startswith("exit code")


def scan_run(choice: Choice) -> Scan:
    run = Run(choice)
    collector = FailureCollector(run)
    timings = Timings(run)
    conversions = ConversionCollector()
    node_notes = NodeNotes()
    first_root = None
    warnings: list[Finding] = []
    not_ended: list[ScannedSpan] = []
    results: dict[str, list[ScannedSpan]] = {}
    for span, is_complete in read_with_parents(run):
        if is_complete:
            timings.take(span)
            conversions.take(span)
            node_notes.take(span)
            if span.status or span.escape:
                collector.take(span)
            if has_warning(span):
                warnings += warnings_in(span)
            if span.extra and schema.TRIAL_EXPLAINS in span.extra:
                results.setdefault(str(span.extra[schema.TRIAL_EXPLAINS]), []).append(span)
            if span.unfinished or span.end is None:
                not_ended.append(span)
        else:
            timings.start(span)
            if span.is_root:
                first_root = first_root or span
                collector.start_root(span)

    failures = collector.failures()
    warnings.sort(key=time_of)
    innermost_open = list(map(open_work, _innermost(not_ended)))
    attach_ancestors(choice, [finding.span for finding in (*innermost_open, *failures, *warnings)])
    innermost_open.sort(key=_place_in_tree)
    for finding in (*failures, *innermost_open):
        finding.results = results.get(finding.id, [])
    failures = _without_repeated_blockers(failures)
    # What a passing test caught or expected is that test's own business.
    failures, warnings, innermost_open = (
        [finding for finding in findings if not finding.span.is_in_passing_test]
        for findings in (failures, warnings, innermost_open)
    )
    # A compiler tries out libraries too, as Inductor does to learn what the CPU can do.
    failures = [each for each in failures if not is_probe(each, run) or (run.outcome.is_bad and not each.stages)]
    scan = Scan(run, first_root, failures, warnings, innermost_open, timings, node_notes=node_notes)
    mark_what_ended_the_run(run, failures, scan.unfinished)
    still_open = [work for work in innermost_open if not work.death]
    scan.conversions = conversions.finish([*failures, *scan.unfinished], [*warnings, *still_open])
    scan.run_name = conversions.run_name
    verdicts = Verdicts(run, scan.conversions)
    scan.warnings = [
        *verdicts.without_cleared(warnings, failures),
        *verdicts.unchecked(first_root, has_failed=scan.has_failed),
    ]
    scan.verifications = verdicts.verifications
    for note in (each for each in run.notes if each.kind == fixes.NOTE):
        with suppress(DecodeError):
            search = scan.fix_search = from_json(str(note.details.get(fixes.NOTE_KEY)).encode(), type=FixSearch)
            for finding in (each for each in (*failures, *innermost_open) if each.id in search.failures):
                finding.fix = search.fix
    return scan


def _without_repeated_blockers(failures: list[Finding]) -> list[Finding]:
    """Trials may have shown that the failure is at a node which was listed as a further blocker."""

    def place_of(failure: Finding) -> object:
        return failure.span.parent_id, failure.node and failure.node.op, failure.module, failure.source

    located = {place_of(each) for each in failures if each.located}
    return [
        each for each in failures if not (located and each.span.get(schema.BLOCKS_TOO) and place_of(each) in located)
    ]


def _innermost(not_ended: list[ScannedSpan]) -> list[ScannedSpan]:
    """Those with no other inside them. One that crashed counts even if another process had a span open below it."""
    parent_ids = {span.parent_id for span in not_ended}
    return [span for span in not_ended if span.start.span not in parent_ids or _died_at_work(span)]


def _died_at_work(span: ScannedSpan) -> bool:
    death = span.death
    return death is not None and bool(death.threads) and not death.is_waiting


def _place_in_tree(work: Finding) -> list[int]:
    return [each.start.time for each in work.span.outwards()][::-1]
