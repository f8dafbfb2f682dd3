"""Keeps an estimate of the journal folder's size, so that the folder is walked only when it seems full."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .._guard import reraise_signal_exception
from .locks import Lock

_LOCK_TIMEOUT = 2.0
_MAX_FILE_SIZE = 64


class DiskUsage:
    """The file `usage`, which all writers share. It holds the bytes in use, and when they were last really counted."""

    def __init__(self, journal_folder: str) -> None:
        self._path = os.path.join(journal_folder, "usage")

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Says whether it got the lock. It gives up after a while, so that a stopped process cannot hold up others."""
        lock = Lock(self._path + ".lock")
        try:
            yield lock.acquire(_LOCK_TIMEOUT)
        finally:
            lock.release()

    def read(self) -> tuple[int, int]:
        """The bytes in use and the time of the last count. A missing or torn file gives zeros, which cause a count."""
        try:
            with open(self._path) as file:
                used, counted_at = map(int, file.read(_MAX_FILE_SIZE).split())
        except (OSError, ValueError):
            reraise_signal_exception()
            return 0, 0
        return used, counted_at

    def write(self, used: int, counted_at: int) -> None:
        # The fields have a fixed width, so the file can be overwritten in place.
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(f"{used:20} {counted_at:20}")
