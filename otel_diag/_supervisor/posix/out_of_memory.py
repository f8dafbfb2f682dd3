"""Notices when the system kills a process for lack of memory. Linux counts such kills, but does not say whom."""

from __future__ import annotations

import re
import time
from pathlib import Path

from ..._base.unpatched import thread

# A large process takes a while to give back its memory, and is seen to end only then.
_SECONDS_TO_DIE = 10.0


def counter_files() -> list[Path]:
    """The files that count kills, for the whole system and for our control group in either of its versions."""
    files = [Path("/proc/vmstat")]
    for controllers, group in re.findall(r"^\d+:(memory|):(.*)$", _read(Path("/proc/self/cgroup")), re.MULTILINE):
        name = "memory.oom_control" if controllers else "memory.events"
        files.append(Path("/sys/fs/cgroup", controllers, group.lstrip("/"), name))
    return files


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


class KillCounter:
    """Remembers when kills happened, and hands each to at most one process that has ended abruptly."""

    def __init__(self) -> None:
        self._files = counter_files()
        self.counts = self._read_counts()
        self._unclaimed: list[float] = []
        self._lock = thread.allocate_lock()

    def poll(self) -> None:
        with self._lock:
            counts = self._read_counts()
            new_kills = max(now - before for now, before in zip(counts, self.counts, strict=True))
            self.counts = counts
            recent = [moment for moment in self._unclaimed if moment > time.monotonic() - _SECONDS_TO_DIE]
            self._unclaimed = recent + [time.monotonic()] * new_kills

    def claim(self) -> bool:
        """Whether there has just been a kill that no other process accounts for."""
        self.poll()
        with self._lock:
            return bool(self._unclaimed and self._unclaimed.pop())

    def _read_counts(self) -> list[int]:
        matches = (re.search(r"^oom_kill (\d+)", _read(path), re.MULTILINE) for path in self._files)
        return [int(match[1]) if match else 0 for match in matches]
