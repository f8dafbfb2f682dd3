"""A run's summary as data. This is the JSON of `otel-diag summary`, and the page is drawn from it."""

from __future__ import annotations

from ..._codec import Struct, asdict
from ..._journal import records
from ..._journal.fixes import FixSearch
from ..._journal.verdicts import Verification
from ..._settings.local_jaeger import trace_link
from ..._values import Attributes
from ..analysis.conversions import Conversion
from ..analysis.findings import ModelLine, text_in
from ..analysis.outcome_text import how_it_ended, program_of
from ..analysis.scan import Scan
from ..analysis.timings import Growth, Total
from ..reading.run import RunDescription
from ..reading.setting import PythonProcess
from .failure_groups import FirstFailure, Group, explain, group_failures, group_warnings
from .open_work import OpenWork, describe_open_work

_NOTES_SHOWN = ("integration", "untraced", "threads")


class Ending(ModelLine, frozen=True, kw_only=True):
    """How the run ended, with the line at which its script called `sys.exit`, if it did."""

    program: str
    text: str
    is_bad: bool
    span_id: str | None  # That of the failure or the unfinished work which ended it.
    stderr: str | None  # The last lines that it wrote to `sys.stderr`, if nothing better explains its exit.


class Summary(Struct):
    """All that `otel-diag summary` says."""

    run: RunDescription
    failed: bool
    ending: Ending
    trimmed_failures: int  # Those in spans that were removed to fit the disk cap.
    failures: list[Group]
    first_failure: FirstFailure | None
    warnings: list[Group]
    unfinished: list[OpenWork]
    stages: list[Total]
    slowest: list[Total]
    processes: list[PythonProcess]
    memory_growth: list[Growth]
    # Each has a `kind` and a `text`. The kind `node` adds `op`, `count`, and the first `nodes` and `sources`.
    notes: list[Attributes]
    link: str | None
    verifications: list[Verification]
    conversions: list[Conversion]
    fix_search: FixSearch | None


def summarise(scan: Scan, jaeger: str | None) -> Summary:
    """`jaeger` is the address of the UI to link to."""
    run = scan.run
    foremost = scan.foremost_failure
    notes = sorted((note for note in run.notes if note.kind in _NOTES_SHOWN), key=lambda note: note.time)
    return Summary(
        run=run.describe(),
        failed=scan.has_failed,
        ending=_ending(scan),
        trimmed_failures=run.trimmed_failures,
        failures=group_failures(scan.failures, foremost),
        first_failure=explain(run.choice, foremost) if foremost else None,
        warnings=group_warnings(scan.warnings),
        unfinished=describe_open_work(run, scan.open_work),
        stages=scan.timings.stages(),
        slowest=scan.timings.slowest(),
        processes=run.pythons,
        memory_growth=scan.timings.largest_growth(),
        notes=[{"kind": note.kind, **note.details} for note in notes] + scan.node_notes.as_notes(),
        link=_link(scan, jaeger) if jaeger and run.sent_to else None,
        verifications=scan.verifications,
        conversions=scan.conversions,
        fix_search=scan.fix_search,
    )


def _ending(scan: Scan) -> Ending:
    run = scan.run
    answer = scan.answer
    cause = answer if answer and answer.ended_run else None
    line = cause.line if cause else ModelLine.given_in(run.exit)
    return Ending(
        **asdict(line),
        program=program_of(run),
        text=how_it_ended(run),
        is_bad=run.outcome.is_bad,
        span_id=cause.span.start.span.hex() if cause else None,
        stderr=None if cause else text_in(run.exit, "stderr"),
    )


def _link(scan: Scan, jaeger: str) -> str | None:
    problem = scan.first_problem if scan.answer else None  # Jaeger does not have an open span yet.
    target = problem or scan.first_root
    if target is None or not target.start.flags & records.SAMPLED:
        return None
    return trace_link(jaeger, target.start.trace, problem.start.span if problem else None)
