"""Finds the Pythons below `run` that never started tracing, and says why and what to do about it."""

from __future__ import annotations

import os
import select
import time
from collections.abc import Collection

from .._settings import handover
from .._values.program_name import is_python, program_name, split_python_command

# A failing Python may live for only 10 ms, so the processes are listed often just after they have changed.
_SECONDS_BETWEEN_QUICK_LOOKS = 0.003
_SECONDS_BETWEEN_SLOW_LOOKS = 0.05
_SECONDS_OF_QUICK_LOOKS = 1.0
_MAX_MESSAGES = 5
_OWN_HELPER = os.path.join("otel_diag", "_bootstrap", "helper.py")
_SUSPECT = "suspect"  # The kind of report for a Python that the bootstrap does not reach through PYTHONPATH.


def start_looking(command_pid: int, report_folder: str) -> None:
    """Forks a process that lists the command's descendants for as long as ours lives. That needs Linux.

    The watcher cannot do this, because a short Python has ended before it starts.
    """
    if not command_pid:
        return
    lifeline, _kept_open = os.pipe()
    if os.fork() == 0:
        try:
            os.dup2(lifeline, 0)
            os.closerange(1, max(map(int, os.listdir("/proc/self/fd"))) + 1)
            looker = _Looker(command_pid, report_folder)
            while not select.select([0], [], [], looker.look())[0]:
                pass
        finally:
            os._exit(0)
    os.close(lifeline)


class _Looker:
    """Leaves a report for each Python whose command or environment hides the bootstrap."""

    def __init__(self, command_pid: int, report_folder: str) -> None:
        self._command_pid = command_pid
        self._report_folder = report_folder
        self._commands: dict[int, bytes] = {}
        self._changed_at = time.monotonic()

    def look(self) -> float:
        """Returns the seconds until the next look."""
        family = [(self._command_pid, 0)]
        commands = {}
        for pid, parent in family:
            family += [(int(child), pid) for child in _read(pid, f"task/{pid}/children").split()]
            if not os.path.exists(os.path.join(self._report_folder, f"{handover.THREADS}-{pid}")):
                command = commands[pid] = _read(pid, "cmdline")
                if command and command != self._commands.get(pid):
                    self._changed_at = time.monotonic()
                    if command != _read(parent, "cmdline"):  # Until its `exec`, a child looks like its parent.
                        self._examine(pid, os.fsdecode(command).split("\0")[:-1])
        self._commands = commands
        is_changing = time.monotonic() < self._changed_at + _SECONDS_OF_QUICK_LOOKS
        return _SECONDS_BETWEEN_QUICK_LOOKS if commands and is_changing else _SECONDS_BETWEEN_SLOW_LOOKS

    def _examine(self, pid: int, command: list[str]) -> None:
        # `python -c` is how tools ask a Python about itself, and nobody misses its trace.
        if not command or not is_python(command) or (pid != self._command_pid and "-c" in command):
            return
        if any(word.endswith(_OWN_HELPER) for word in command):
            return
        environment = _read(pid, "environ")
        variables = dict(os.fsdecode(each).partition("=")[::2] for each in environment.split(b"\0"))
        is_alive = environment or _read(pid, "cmdline")
        if is_alive and (problem := _why_untraced(command, variables)):
            with open(os.path.join(self._report_folder, f"{_SUSPECT}-{pid}"), "wb") as file:
                file.write(os.fsencode(f"{command[0]} ran {program_name(command)} untraced: {problem}"))


def messages(report_folder: str, traced: Collection[int]) -> list[str]:
    """A suspect may have been traced all the same, through the `.pth` file of its own otel_diag."""
    texts = (text for pid, text in handover.reports(report_folder, _SUSPECT).items() if int(pid) not in traced)
    return list(dict.fromkeys(filter(None, texts)))[:_MAX_MESSAGES]


def _why_untraced(command: list[str], variables: dict[str, str]) -> str | None:
    flags = split_python_command(command).flags
    or_install = "or install otel-diag in that Python"
    if "S" in flags:
        return "its -S skips the site module, through which tracing starts. Start it without -S"
    if handover.WATCHER_VARIABLE not in variables:
        return "its launcher cleared the environment. Put `otel-diag run --` directly in front of that Python"
    if ignoring := sorted(flags & set("EI")):
        is_script = split_python_command(command).script is not None
        remedy = "Put `otel-diag run --` directly in front of that program" if is_script else "Leave that flag out"
        return f"its -{ignoring[0]} ignores PYTHONPATH, through which tracing starts. {remedy}, {or_install}"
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
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return b""  # It has ended.
