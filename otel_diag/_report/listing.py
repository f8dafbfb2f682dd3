"""One run's line in a list of runs."""

from __future__ import annotations

from .._journal.folders import streams_of
from .._journal.reader import tally


def count_failures(run: str) -> int:
    return sum(tally(stream).failures for stream in streams_of(run))
