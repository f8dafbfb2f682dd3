"""Writes one segment. It is a mapped file, so that the kernel has each record the moment it is appended."""

from __future__ import annotations

import errno
import mmap
import sys
from collections.abc import Callable

from .._base.guard import reraise_signal_exception
from .._base.unpatched import open, os, thread
from .folders import open_private, remove_file
from .framing import FRAME, MARK, header
from .locks import unmap

# The last bytes of a segment are left out of its map, so that there is always room for the seal.
SEAL_ROOM = 64


class Segment:
    """The segment that a writer is filling. It is in the file `path`, or only in memory if that is None.

    `append` adds whole frames, or raises ValueError if the segment is full or stopped. With a GIL it is the map's own
    `write`, which is atomic, so that threads need no lock.
    """

    append: Callable[[bytes], object]

    def __init__(self, number: int, size: int, opening: bytes, path: str | None) -> None:
        self.number = number
        self.size = size
        self.path = path
        self.sites: set[int] = set()  # The ids of the sites whose records it has.
        self.used: int | None = None  # The size of its content, once it is stopped.
        opening = header(size) + opening
        self.map = _map_file(path, size, opening) if path else mmap.mmap(-1, size - SEAL_ROOM)
        self.map.write(opening)
        self._lock = thread.RLock()
        has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
        self.append = self.map.write if has_gil else self._append_under_lock

    def _append_under_lock(self, data: bytes) -> None:
        with self._lock:
            self.map.write(data)

    def stop(self) -> bytes:
        """Refuses further frames, and returns the content."""
        with self._lock:
            used = self.map.tell()
            self.map.seek(0, os.SEEK_END)
        # A thread that takes no lock may have appended frames between those two calls.
        while self.map[used : used + len(MARK)] == MARK:
            _, length, _ = FRAME.unpack_from(self.map, used)
            used += FRAME.size + length
        self.used = used
        content = self.map[:used]
        self.unmap()
        return content

    def unmap(self) -> None:
        if self.path:
            unmap(self.map, self.size)
        else:
            self.map.close()

    def seal(self, frame: bytes) -> None:
        """Writes the seal to a stopped segment's file, which already has room for it, and cuts off the unused rest."""
        if self.path and self.used is not None:
            with open(self.path, "r+b", buffering=0) as file:
                file.seek(self.used)
                file.write(frame)
                file.truncate()


def _map_file(path: str, size: int, opening: bytes) -> mmap.mmap:
    """Creates and maps a segment's file. It gets its name last, so that no reader finds it without its opening."""
    temporary = path + ".tmp"
    try:
        with open(open_private(temporary), "r+b") as file:
            _allocate(file.fileno(), size)
            file.seek(0)
            file.write(opening)
        os.replace(temporary, path)
        with open(path, "r+b") as file:
            return mmap.mmap(file.fileno(), size - SEAL_ROOM)
    except OSError:
        reraise_signal_exception()
        remove_file(temporary)
        remove_file(path)
        raise


def check_room(path: str, size: int) -> None:
    """Raises OSError unless a segment of this size could be made at `path`."""
    probe = path + ".probe"
    _map_file(probe, size, b"").close()
    remove_file(probe)


def _allocate(descriptor: int, size: int) -> None:
    """Takes the file's blocks now. On a full disk, a write into a hole of a mapped file would be a SIGBUS."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
    while size:
        size -= os.write(descriptor, bytes(size))
