"""Lists runs and finds the one that an argument means, reading as little as that takes."""

from __future__ import annotations

import os
import shlex
from typing import Any, NamedTuple

from .._journal import records as r
from .._journal.folders import Stream, names_in, runs_folder, streams_of
from .._journal.framing import NewerFormat
from .._journal.reader import Reader, tally
from .page import moment

_MOST_CANDIDATES = 10


class NoSuchRun(Exception):
    """Its message lists the candidates."""


class Choice(NamedTuple):
    path: str
    trace: bytes | None = None  # Set if the run was named by one of its traces.


def all_runs(folder: str) -> list[str]:
    """Newest first."""
    paths = (os.path.join(runs_folder(folder), name) for name in names_in(runs_folder(folder)))
    started = {path: streams[0].started for path in paths if (streams := streams_of(path))}
    return sorted(started, key=started.__getitem__, reverse=True)


def choose(argument: str | None, folder: str) -> Choice:
    if argument and (os.sep in argument or streams_of(argument)):
        return _at_path(os.path.abspath(os.path.expanduser(argument)))
    runs = all_runs(folder)
    if not runs:
        raise NoSuchRun(f"there are no runs in {folder}; record one with: otel-diag run -- COMMAND")
    if not argument:
        return Choice(runs[0])
    prefix = argument.strip().lower()
    found = [Choice(path) for path in runs if os.path.basename(path).startswith(prefix)]
    if not found and set(prefix) <= set("0123456789abcdef"):
        found = [Choice(path, trace) for path in runs for trace in _traces(path) if trace.hex().startswith(prefix)]
    if len(found) == 1:
        return found[0]
    problem = (
        f"{argument!r} is ambiguous; it matches"
        if found
        else f"no run or trace matches {argument!r}; the latest runs are"
    )
    raise NoSuchRun("\n  ".join([f"{problem}:", *map(_line, (found or list(map(Choice, runs)))[:_MOST_CANDIDATES])]))


def _at_path(path: str) -> Choice:
    """A run's folder, something inside one, or a folder of runs."""
    if os.path.exists(path):
        for candidate in (path, os.path.dirname(path), os.path.dirname(os.path.dirname(path))):
            if streams_of(candidate):
                return Choice(candidate)
        for runs in (all_runs(path), all_runs(os.path.dirname(path)) if os.path.basename(path) == "runs" else []):
            if runs:
                return Choice(runs[0])
    raise NoSuchRun(f"{path} {'is not the folder of a run' if os.path.exists(path) else 'does not exist'}")


def _traces(run: str) -> set[bytes]:
    try:
        return {each.trace for stream in streams_of(run) for each in Reader(stream).records() if type(each) is r.Start}
    except NewerFormat:
        return set()


def _line(choice: Choice) -> str:
    entry = describe(choice.path)
    trace = f"  trace {choice.trace.hex()}" if choice.trace else ""
    return f"{entry['id']}{trace}  {entry['started']}  {entry['command'][:80]}"


def top_of(infos: list[r.ProcessInfo]) -> r.ProcessInfo:
    return next((info for info in infos if info.top), infos[0] if infos else r.ProcessInfo())


def outcome(notes: list[r.Note], alive: bool, died: bool) -> tuple[str, bool]:
    """How a run ended, and whether that was badly. The notes are those of its top process."""
    facts = {note.kind: note.details for note in notes}
    if ending := facts.get("exit"):
        if "timeout" in ending:
            return f"timed out after {ending['timeout']} s", True
        return (
            (f"killed by {ending['signal']}", True)
            if "signal" in ending
            else (f"exit {ending.get('code')}", bool(ending.get("code")))
        )
    if "uncaught" in facts:
        return f"uncaught {facts['uncaught'].get('type')}", True
    return ("running", False) if alive else ("died", True) if died else ("finished", False)


def describe(run: str) -> dict[str, Any]:
    streams = streams_of(run)
    entry = {"id": os.path.basename(run), "path": run, "started": moment(streams[0].started)}
    try:
        tallies = [tally(stream) for stream in streams]
    except NewerFormat:
        return entry | {"command": "", "outcome": "in a newer format", "errors": 0, "unsent": 0, "rejected": 0}
    top = top_of([each.info for each in tallies])
    own = [each for each in tallies if each.info.top]
    return entry | {
        "command": shlex.join(top.command),
        "outcome": outcome(
            [note for each in own for note in each.notes],
            any(map(Stream.is_alive, streams)),
            any(not each.sealed for each in own),
        )[0],
        "errors": sum(each.failures for each in tallies),
        "unsent": sum(each.unsent(stream) for each, stream in zip(tallies, streams, strict=True)),
        "rejected": sum(
            stream.delivered(each.info.destinations).rejected for each, stream in zip(tallies, streams, strict=True)
        ),
    }
