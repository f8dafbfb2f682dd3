"""Finds the Pythons below `run` that never started tracing, and says why and what to do about it."""

from __future__ import annotations

import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from .._settings import handover
from .._values.program_name import is_python, program_name, split_python_command

# A failing Python may live for only 20 ms, so the processes are listed often just after they have changed.
_SECONDS_BETWEEN_QUICK_LOOKS = 0.005
_SECONDS_BETWEEN_SLOW_LOOKS = 0.1
_SECONDS_OF_QUICK_LOOKS = 1.0
_MAX_MESSAGES = 5


class _Python(NamedTuple):
    command: list[str]
    problem: str


class UntracedPythons:
    """Looks at the command's descendants from time to time. It sees them only on Linux."""

    def __init__(self, command_pid: int) -> None:
        self._command_pid = command_pid
        self._commands: dict[int, bytes] = {}
        self._suspects: dict[int, _Python] = {}
        self._changed_at = time.monotonic()

    def look(self, traced: Collection[int]) -> float:
        """Returns the seconds until the next look. `traced` are the processes that have connected to the watcher."""
        family = [(self._command_pid, 0)]
        commands = {}
        for pid, parent in family:
            family += [(int(child), pid) for child in _read(pid, f"task/{pid}/children").split()]
            if pid not in traced:
                command = commands[pid] = _read(pid, "cmdline")
                if command and command != self._commands.get(pid):
                    self._changed_at = time.monotonic()
                    if command != _read(parent, "cmdline"):  # Until its `exec`, a child looks like its parent.
                        self._examine(pid, os.fsdecode(command).split("\0")[:-1])
        self._commands = commands
        is_changing = time.monotonic() < self._changed_at + _SECONDS_OF_QUICK_LOOKS
        return _SECONDS_BETWEEN_QUICK_LOOKS if commands and is_changing else _SECONDS_BETWEEN_SLOW_LOOKS

    def _examine(self, pid: int, command: list[str]) -> None:
        if command and is_python(command) and (environment := _read(pid, "environ")):
            variables = dict(os.fsdecode(each).partition("=")[::2] for each in environment.split(b"\0"))
            if problem := _why_untraced(command, variables):
                self._suspects[pid] = _Python(command, problem)

    def messages(self, traced: Collection[int]) -> list[str]:
        # `python -c` is how tools ask a Python about itself, and nobody misses its trace.
        pythons = [each for pid, each in self._suspects.items() if pid not in traced]
        programs = [each for each in pythons if program_name(each.command) != os.path.basename(each.command[0])]
        is_only_python = not programs and not traced
        texts = (
            f"{command[0]} ran {program_name(command)} untraced: {problem}"
            for command, problem in (pythons if is_only_python else programs)
        )
        return list(dict.fromkeys(texts))[:_MAX_MESSAGES]


def _why_untraced(command: list[str], variables: dict[str, str]) -> str | None:
    flags = split_python_command(command).flags
    or_install = "or install otel-diag in that Python"
    if "S" in flags:
        return "its -S skips the site module, through which tracing starts. Start it without -S"
    if handover.WATCHER_VARIABLE not in variables:
        return "its launcher cleared the environment. Put `otel-diag run --` directly in front of that Python"
    if ignoring := sorted(flags & set("EI")):
        return (
            f"its -{ignoring[0]} ignores PYTHONPATH, through which tracing starts. "
            f"Put `otel-diag run --` directly in front of that program, {or_install}"
        )
    if os.path.join("otel_diag", "_bootstrap") not in variables.get("PYTHONPATH", ""):
        return (
            "PYTHONPATH was replaced, and tracing starts through it. "
            f"Add to it instead, as in PYTHONPATH=$PWD:$PYTHONPATH, {or_install}"
        )
    folders = variables["PYTHONPATH"].partition(os.path.join("otel_diag", "_bootstrap"))[0].split(os.pathsep)[:-1]
    if hiding := [each for each in folders if os.path.isfile(os.path.join(each, "sitecustomize.py"))]:
        return f"the sitecustomize.py in {hiding[0]} hides ours. Put that folder last in PYTHONPATH, {or_install}"
    return None


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""  # It has ended, or this is not Linux.
