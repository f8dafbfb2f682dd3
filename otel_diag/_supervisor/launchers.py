"""Gets the bootstrap past what would hide it in the command itself: `env PYTHONPATH=...`, and Python's -E and -I."""

from __future__ import annotations

import os
import re
import shutil

from .._base.lending import BOOTSTRAP_FOLDER, path_with_bootstrap
from .._values.program_name import is_python, split_python_command

_MAX_FIRST_LINE_BYTES = 512


def with_bootstrap(command: list[str]) -> list[str]:
    """The command as it is to be started."""
    if os.path.basename(command[0]) == "env":
        words = command[1:]
        count = next((at for at, word in enumerate(words) if not re.match(r"\w+=", word)), len(words))
        if count < len(words) and not words[count].startswith("-"):
            return [command[0], *map(_assignment_with_bootstrap, words[:count]), *with_bootstrap(words[count:])]
    python_command = command if is_python(command) else _through_interpreter(command)
    parts = split_python_command(python_command)
    if parts.script is None or not parts.flags & set("EI") or parts.flags & set("Sx"):
        return command
    script = python_command[parts.script]
    if not os.path.isfile(script) or script.endswith((".pyc", ".pyz", ".zip")) or not _is_text(script):
        return command
    launcher = os.path.join(BOOTSTRAP_FOLDER, "launch.py")
    return [*python_command[: parts.script], launcher, *python_command[parts.script :]]


def _assignment_with_bootstrap(assignment: str) -> str:
    name, _, value = assignment.partition("=")
    return f"{name}={path_with_bootstrap(value)}" if name == "PYTHONPATH" else assignment


def _through_interpreter(command: list[str]) -> list[str]:
    """The command that the system makes of a script whose first line names a Python. Else it is empty."""
    path = shutil.which(command[0])
    first_line = _beginning_of(path).partition(b"\n")[0] if path else b""
    interpreter = os.fsdecode(first_line[2:]).split()
    if path is None or not first_line.startswith(b"#!") or not interpreter or not is_python(interpreter):
        return []
    return [*interpreter, path, *command[1:]]


def _is_text(path: str) -> bool:
    beginning = _beginning_of(path)
    return bool(beginning) and b"\0" not in beginning


def _beginning_of(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(_MAX_FIRST_LINE_BYTES)
    except OSError:
        return b""
