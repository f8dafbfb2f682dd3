"""Lists the runs in a folder, and finds the one that a command's argument means."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable
from typing import NamedTuple

from .._journal import records
from .._journal.folders import names_in, runs_folder, streams_of
from .._journal.framing import NewerFormat
from .._journal.reader import LenientReader, process_info
from .outcome import top_process
from .wording import timestamp

_MOST_CANDIDATES = 10
_LONGEST_COMMAND = 80


class NoSuchRun(Exception):
    """An argument names no run, or several. The message lists the candidates."""


class Choice(NamedTuple):
    """The run that a report is about."""

    path: str
    trace: bytes | None = None  # If the run was named by one of its traces, the report covers only that.


def all_runs(folder: str, on_unreadable: Callable[[OSError], object] = lambda _: None) -> list[str]:
    """The paths of the runs in a journal folder, newest first. One that cannot be listed is left out."""
    started = {}
    for name in names_in(runs_folder(folder)):
        path = os.path.join(runs_folder(folder), name)
        try:
            if streams := streams_of(path):
                started[path] = streams[0].started
        except OSError as error:
            on_unreadable(error)
    return sorted(started, key=started.__getitem__, reverse=True)


def choose(argument: str | None, folder: str) -> Choice:
    """`argument` is a path, or a prefix of a run's or a trace's id. Without one, the latest run is meant."""
    if argument and (os.sep in argument or streams_of(argument)):
        return _run_at(os.path.abspath(os.path.expanduser(argument)))
    runs = all_runs(folder)
    if not runs:
        raise NoSuchRun(f"there are no runs in {folder}; record one with: otel-diag run -- COMMAND")
    if not argument:
        return Choice(runs[0])

    prefix = argument.strip().lower()
    matches = [Choice(path) for path in runs if os.path.basename(path).startswith(prefix)]
    if not matches and set(prefix) <= set("0123456789abcdef"):
        matches = [Choice(path, trace) for path in runs for trace in _traces_starting_with(prefix, path)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise _with_candidates(f"{argument!r} is ambiguous; it matches", matches)
    raise _with_candidates(f"no run or trace matches {argument!r}; the latest runs are", list(map(Choice, runs)))


def _run_at(path: str) -> Choice:
    """`path` is a run's folder, something inside one, or a folder of runs."""
    if not os.path.exists(path):
        raise NoSuchRun(f"{path} does not exist")
    parent = os.path.dirname(path)
    for candidate in (path, parent, os.path.dirname(parent)):
        if streams_of(candidate):
            return Choice(candidate)
    runs = all_runs(path)
    if not runs and os.path.basename(path) == "runs":
        runs = all_runs(parent)
    if not runs:
        raise NoSuchRun(f"{path} is not the folder of a run")
    return Choice(runs[0])


def _traces_starting_with(prefix: str, run: str) -> set[bytes]:
    all_records = (each for stream in streams_of(run) for each in LenientReader(stream).records())
    starts = (each for each in all_records if type(each) is records.Start)
    try:
        return {start.trace for start in starts if start.trace.hex().startswith(prefix)}
    except NewerFormat:
        return set()


def _with_candidates(problem: str, candidates: list[Choice]) -> NoSuchRun:
    return NoSuchRun("\n  ".join([f"{problem}:", *map(_candidate_line, candidates[:_MOST_CANDIDATES])]))


def _candidate_line(choice: Choice) -> str:
    streams = streams_of(choice.path)
    try:
        command = shlex.join(top_process(list(filter(None, map(process_info, streams)))).command)
    except (NewerFormat, OSError):
        command = ""
    trace = f"  trace {choice.trace.hex()}" if choice.trace else ""
    return f"{os.path.basename(choice.path)}{trace}  {timestamp(streams[0].started)}  {command[:_LONGEST_COMMAND]}"
