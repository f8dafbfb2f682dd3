"""One segment being written: a mapped file, so that the kernel has each record the moment it is appended."""

from __future__ import annotations

import errno
import mmap
import os
import sys
import threading
from collections.abc import Callable

from .folders import open_private
from .framing import FRAME, MARK, header
from .locks import unmap

SEAL_ROOM = 64


class Segment:
    """`append` adds a whole frame or raises ValueError. With a GIL it is atomic, so writers need no lock."""

    append: Callable[[bytes], object]

    def __init__(self, number: int, size: int, opening: bytes, path: str | None) -> None:
        self.number, self.size, self.path = number, size, path
        self.sites: set[int] = set()
        self.used: int | None = None
        opening = header(size) + opening
        self.map = _map_file(path, size, opening) if path else mmap.mmap(-1, size - SEAL_ROOM)
        self.map.write(opening)
        self._turn = threading.RLock()
        self.append = self.map.write if getattr(sys, "_is_gil_enabled", lambda: True)() else self._append_in_turn

    def _append_in_turn(self, data: bytes) -> None:
        with self._turn:
            self.map.write(data)

    def stop(self) -> bytes:
        """Refuses further frames, and returns the content."""
        with self._turn:
            used = self.map.tell()
            self.map.seek(0, os.SEEK_END)
        while self.map[used : used + len(MARK)] == MARK:  # Appended between those two calls.
            used += FRAME.size + FRAME.unpack_from(self.map, used)[1]
        self.used = used
        content = self.map[:used]
        self.unmap()
        return content

    def unmap(self) -> None:
        unmap(self.map, self.size) if self.path else self.map.close()

    def seal(self, frame: bytes) -> None:
        """Ends a stopped segment, within room that it already has, and gives back the rest."""
        if self.path and self.used is not None:
            with open(self.path, "r+b", buffering=0) as file:
                file.seek(self.used)
                file.write(frame)
                file.truncate()


def _map_file(path: str, size: int, opening: bytes) -> mmap.mmap:
    temporary = path + ".tmp"
    try:
        with open(open_private(temporary), "r+b") as file:
            _allocate(file.fileno(), size)
            file.seek(0)
            file.write(opening)
        os.replace(temporary, path)
    except OSError:
        if os.path.exists(temporary):
            os.unlink(temporary)
        raise
    with open(path, "r+b") as file:
        return mmap.mmap(file.fileno(), size - SEAL_ROOM)


def _allocate(descriptor: int, size: int) -> None:
    """Takes the blocks now: a write into a hole of a mapped file on a full disk is a SIGBUS."""
    if hasattr(os, "posix_fallocate"):
        try:
            return os.posix_fallocate(descriptor, 0, size)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                raise
    while size:
        size -= os.write(descriptor, bytes(size))
