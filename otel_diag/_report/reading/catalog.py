"""Lists the runs in a folder, and finds the one that a command's argument means."""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from ..._journal import NewerFormat, records
from ..._journal.folders import names_in, streams_of
from ..._journal.reader import LenientReader, process_info
from ..._platform import system
from ..._settings.table import runs_folder
from ..text.wording import timestamp
from .archives import BadArchive, is_archive, is_macos_metadata, unpacked
from .run_outcome import top_process

_MAX_CANDIDATES = 10
_MAX_COMMAND_LENGTH = 80


class NoSuchRun(Exception):
    """An argument names no run, or several. The message lists the candidates."""


class Choice(NamedTuple):
    """The run that a report is about."""

    path: str
    trace: bytes | None = None  # If the run was named by one of its traces, the report covers only that.
    archive: str | None = None  # The zip from which it has been unpacked, to a temporary `path`.
    runs_in_archive: int = 1

    @property
    def shown_path(self) -> str:
        return self.archive or self.path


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
    if argument and _is_path(argument):
        return _run_at(_absolute(argument))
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


def every_run(arguments: list[str], folder: str, on_unreadable: Callable[[str], object]) -> Iterator[Choice]:
    """The runs that the arguments hold, or else all in the journal folder. Each lasts until the next is given."""
    for argument in arguments or [runs_folder(folder)]:
        path = _absolute(argument)
        is_empty = True
        if is_archive(path) or os.path.isdir(path):
            for found in _runs_below(path, on_unreadable):
                is_empty = False
                if found is not None:
                    yield found
        if is_empty:
            yield choose(argument if arguments else None, folder)


def _runs_below(path: str, on_unreadable: Callable[[str], object]) -> Iterator[Choice | None]:
    """None stands for something that could not be read."""
    try:
        if is_archive(path):
            refusals: list[BadArchive] = []
            with unpacked(path, refusals.append) as runs:
                yield from (Choice(run, archive=path) for run in runs)
            for refusal in refusals:
                on_unreadable(str(refusal))
                yield None
        elif streams_of(path):
            yield Choice(path)
        else:
            for name in names_in(path):
                inner = os.path.join(path, name)
                if _is_named_like_a_zip(name) or (os.path.isdir(inner) and not os.path.islink(inner)):
                    yield from _runs_below(inner, on_unreadable)
    except (BadArchive, OSError) as error:
        on_unreadable(str(error))
        yield None


def _is_named_like_a_zip(name: str) -> bool:
    return name.lower().endswith(".zip") and not is_macos_metadata(name)


def _is_path(argument: str) -> bool:
    return os.sep in argument or argument.lower().endswith(".zip") or is_archive(argument) or _has_runs(argument)


def _has_runs(folder: str) -> bool:
    return bool(streams_of(folder) or all_runs(folder))


def _absolute(argument: str) -> str:
    return os.path.abspath(os.path.expanduser(argument))


def _run_in_archive(path: str) -> Choice:
    """The latest, if there are several. It stays unpacked until this process exits."""
    until_exit = ExitStack()
    atexit.register(until_exit.close)
    try:
        runs = until_exit.enter_context(unpacked(path))
    except BadArchive as error:
        raise NoSuchRun(str(error)) from None
    if not runs:
        raise NoSuchRun(f"{path} holds no run")
    return Choice(runs[-1], archive=path, runs_in_archive=len(runs))


def _run_at(path: str) -> Choice:
    """`path` is a zip, a run's folder, something inside one, or a folder of runs."""
    if not os.path.exists(path):
        raise NoSuchRun(f"{path} does not exist")
    if is_archive(path):
        return _run_in_archive(path)
    parent = os.path.dirname(path)
    for candidate in (path, parent, os.path.dirname(parent)):
        if streams_of(candidate):
            return Choice(candidate)
    runs = all_runs(path)
    if not runs and os.path.basename(path) == "runs":
        runs = all_runs(parent)
    if not runs and os.path.isdir(path) and any(map(_is_named_like_a_zip, names_in(path))):
        raise NoSuchRun(f"{path} is a folder of zips; name one, or read them all with: otel-diag zoo")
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
    return NoSuchRun("\n  ".join([f"{problem}:", *map(_candidate_line, candidates[:_MAX_CANDIDATES])]))


def _candidate_line(choice: Choice) -> str:
    streams = streams_of(choice.path)
    try:
        command = system.join(top_process(list(filter(None, map(process_info, streams)))).command)
    except (NewerFormat, OSError):
        command = ""
    trace = f"  trace {choice.trace.hex()}" if choice.trace else ""
    return f"{os.path.basename(choice.path)}{trace}  {timestamp(streams[0].started)}  {command[:_MAX_COMMAND_LENGTH]}"
