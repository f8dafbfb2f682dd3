"""One run's line in a list of runs."""

from __future__ import annotations

import os
import shlex

from msgspec import Struct

from .._journal.folders import Removed, streams_of
from .._journal.framing import NewerFormat
from .._journal.reader import Tally, tally
from .catalog import Choice
from .outcome import outcome_of, top_process
from .scan import scan_run
from .wording import timestamp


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


def _count_failures(run: str, tallies: list[Tally]) -> int:
    """The number of failures that the summary gives. `tallies` are those of the run's streams."""
    # Each process keeps a count. The run must be read only if one failure may have been counted in two processes,
    # or may belong to a test that passed.
    counts = [each.failures for each in tallies if each.failures]
    may_have_tests = any(not each.sealed or any(note.kind == "tests" for note in each.notes) for each in tallies)
    if Removed.of(run).failures or len(counts) > 1 or (counts and may_have_tests):
        return scan_run(Choice(run)).failure_count
    return sum(counts)


def list_run(run: str) -> ListedRun:
    streams = streams_of(run)
    listed = ListedRun(os.path.basename(run), run, timestamp(streams[0].started))
    try:
        tallies = [tally(stream) for stream in streams]
        listed.errors = _count_failures(run, tallies)
    except NewerFormat:
        listed.outcome = "in a newer format"
        return listed
    except OSError as error:
        listed.outcome = f"unreadable: {error.strerror}"
        return listed

    top_tallies = [each for each in tallies if each.info.top]
    listed.command = shlex.join(top_process([each.info for each in tallies]).command)
    listed.outcome = outcome_of(
        [note for each in top_tallies for note in each.notes],
        is_alive=any(stream.is_alive() for stream in streams),
        top_died=any(not each.sealed for each in top_tallies),
    ).text
    for stream, totals in zip(streams, tallies, strict=True):
        listed.unsent += totals.unsent(stream)
        listed.rejected += stream.delivered(totals.info.destinations).rejected
    return listed
