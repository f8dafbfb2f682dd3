"""Keeps an estimate of the journal folder's size, so that the folder is walked only when it seems full."""

from __future__ import annotations

import stat
from collections.abc import Iterator
from contextlib import contextmanager

from .._base.guard import log_warning_once
from .._base.unpatched import open, os
from .folders import is_absent, open_private, remove_file
from .locks import ABSENT, Lock

BLOCK = 4096  # Most file systems give a file or a folder at least this much.
_BYTES_PER_REPORTED_BLOCK = 512
_LOCK_TIMEOUT = 2.0
_MAX_FILE_SIZE = 64


def in_blocks(size: int) -> int:
    """A size, rounded up to whole blocks."""
    return -(-size // BLOCK) * BLOCK


def size_on_disk(path: str) -> int:
    """The room that a file takes, or a folder with all that is in it. What cannot be examined counts as nothing."""
    try:
        status = os.lstat(path)
        names = os.listdir(path) if stat.S_ISDIR(status.st_mode) else ()
    except (*ABSENT, PermissionError):
        return 0
    # Some file systems report the blocks of a new file late, and Windows reports none.
    own = max(getattr(status, "st_blocks", 0) * _BYTES_PER_REPORTED_BLOCK, status.st_size)
    return own + sum(size_on_disk(f"{path}{os.sep}{name}") for name in names)


class DiskUsage:
    """The file `usage`, which all writers share. It holds the bytes in use, and when they were last really counted."""

    def __init__(self, journal_folder: str) -> None:
        self._path = os.path.join(journal_folder, "usage")
        # This file says that a writer has given up on the lock, so that no other waits for it as well.
        self._stuck_flag = self._path + ".stuck"

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Says whether it got the lock. It gives up after a while, so that a stopped process cannot hold up others."""
        lock = Lock(self._path + ".lock")
        was_stuck = not is_absent(self._stuck_flag)
        try:
            is_locked = lock.acquire(0 if was_stuck else _LOCK_TIMEOUT)
            if is_locked and was_stuck:
                remove_file(self._path)  # The estimate lacks all that was written meanwhile.
                remove_file(self._stuck_flag)
            elif not is_locked and not was_stuck:
                os.close(open_private(self._stuck_flag))
                log_warning_once(f"another process holds {lock.path}: OTEL_DIAG_MAX_DISK is not kept until it lets go")
            yield is_locked
        finally:
            lock.release()

    def read(self) -> tuple[int, int]:
        """The bytes in use and the time of the last count. A missing or torn file gives zeros, which cause a count."""
        try:
            with open(self._path, "rb") as file:
                used, counted_at = map(int, file.read(_MAX_FILE_SIZE).split())
        except (*ABSENT, ValueError):
            return 0, 0
        return used, counted_at

    def write(self, used: int, counted_at: int) -> None:
        # The fields have a fixed width, so the file can be overwritten in place.
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(b"%20d %20d" % (used, counted_at))
