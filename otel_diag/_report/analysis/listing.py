"""One run's line in a list of runs."""

from __future__ import annotations

import os

from ..._codec import Struct
from ..._journal import NewerFormat
from ..._journal.folders import Removed, streams_of
from ..._journal.reader import Tally, tally
from ..._platform import system
from ..reading import old_journals
from ..reading.catalog import Choice
from ..reading.run_outcome import outcome_of, top_process
from ..text.wording import timestamp
from .conversions import Conversion, recorded_conversions
from .scan import scan_run


class ListedRun(Struct):
    """A run, as the JSON of `otel-diag runs` gives it."""

    id: str
    path: str
    started: str
    command: str = ""
    outcome: str = ""
    errors: int = 0
    unsent: int = 0
    rejected: int = 0
    conversions: list[Conversion] = []


def _failures_and_conversions(run: str, tallies: list[Tally]) -> tuple[int, list[Conversion]]:
    """As the summary gives them. `tallies` are those of the run's streams."""
    if Removed.of(run).failures or _must_be_read(tallies):
        scan = scan_run(Choice(run))
        return scan.failure_count, scan.conversions
    return sum(each.failures for each in tallies), recorded_conversions(Choice(run))


def _must_be_read(tallies: list[Tally]) -> bool:
    """Each process keeps a count of its failures, and knows how its conversions ended. That is not always enough."""
    kinds_of_notes = [{note.kind for note in each.notes} for each in tallies]
    has_workers = sum("exit" not in kinds for kinds in kinds_of_notes) > 1  # That note is the supervisor's.
    are_sealed = all(each.sealed for each in tallies)
    may_have_tests = not are_sealed or any("tests" in kinds for kinds in kinds_of_notes)
    failing = sum(bool(each.failures) for each in tallies)
    # One failure may have been counted in two processes, or may belong to a test that passed.
    if failing > 1 or (failing and may_have_tests):
        return True
    # A worker may have failed or died inside another process's conversion.
    if has_workers and (failing or not are_sealed):
        return True
    return any(each.info.version == old_journals.FIRST_RELEASE for each in tallies)


def list_run(run: str) -> ListedRun:
    streams = streams_of(run)
    listed = ListedRun(os.path.basename(run), run, timestamp(streams[0].started))
    try:
        tallies = [tally(stream) for stream in streams]
        listed.errors, listed.conversions = _failures_and_conversions(run, tallies)
    except NewerFormat:
        listed.outcome = "in a newer format"
        return listed
    except OSError as error:
        listed.outcome = f"unreadable: {error.strerror}"
        return listed

    top_tallies = [each for each in tallies if each.info.top]
    listed.command = system.join(top_process([each.info for each in tallies]).command)
    listed.outcome = outcome_of(
        [note for each in top_tallies for note in each.notes],
        is_alive=any(stream.is_alive() for stream in streams),
        top_died=any(not each.sealed for each in top_tallies),
    ).text
    for stream, totals in zip(streams, tallies, strict=True):
        listed.unsent += totals.unsent(stream)
        listed.rejected += stream.delivered(totals.info.destinations).rejected
    return listed
