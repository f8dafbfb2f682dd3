"""Facts about other processes, from /proc or else from `ps`."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

_STATE, _PARENT, _STARTED = 0, 1, 19


def _stat(pid: int) -> list[str] | None:
    """The fields behind the program's name, which may itself hold spaces and brackets."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split() or None
    except OSError:
        return None


def _ps(*options: str) -> str:
    variables = os.environ | {"LC_ALL": "C", "TZ": "UTC"}
    return subprocess.run(["ps", *options], capture_output=True, text=True, env=variables).stdout


def birth_of(pid: int) -> str | None:
    """Tells a living process from any other that has had its id. None if it is gone."""
    if not os.path.isdir("/proc/self"):
        words = _ps("-o", "state=,lstart=", "-p", str(pid)).split()
        return " ".join(words[1:]) if words and not words[0].startswith("Z") else None
    fields = _stat(pid)
    if fields is None or fields[_STATE] in "ZX":
        return None
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {fields[_STARTED]}"
    except OSError:
        return fields[_STARTED]


def family_of(pid: int) -> list[int]:
    """A process and its descendants."""
    if os.path.isdir("/proc/self"):
        pids = map(int, filter(str.isdecimal, os.listdir("/proc")))
        parents = {each: int(fields[_PARENT]) for each in pids if (fields := _stat(each))}
    else:
        parents = {int(own): int(parent) for own, parent in map(str.split, _ps("-A", "-o", "pid=,ppid=").splitlines())}
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family
