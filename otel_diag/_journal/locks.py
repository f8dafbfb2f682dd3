"""File locks that the system releases when their holder dies.

We do not use `filelock`, because it has no shared mode. Without one, a reader that tries a lock to learn whether the
writer lives would look like that writer to another reader.
"""

from __future__ import annotations

import errno
import mmap

from .._base import register_at_fork
from .._base.guard import reraise_signal_exception
from .._base.unpatched import os, time
from .._platform import system

# These errors prove that a file is not there. Any other proves nothing.
ABSENT = (FileNotFoundError, NotADirectoryError)
# On a file system that has no locks, nobody holds one.
_NO_LOCKS = (errno.ENOSYS, errno.EOPNOTSUPP)

# A pinned lock's file gets this unusual size, by which `unmap` recognises it.
_PIN_BYTES = 11
# `flock` has no timeout, so waiting is polling. It starts quickly, since most locks are held only for a moment.
_SHORTEST_PAUSE = 0.001
_MAX_PAUSE = 0.05
_PAUSE_GROWTH = 1.2

_held: set[Lock] = set()
# These maps are kept alive, since the garbage collector would close descriptors that are no longer ours.
_abandoned_maps: list[mmap.mmap] = []


def _forget_in_child() -> None:
    """A forked child shares its parent's locks. It closes its descriptors, but to unlock would unlock for both."""
    for lock in list(_held):
        lock.release(unlock=False)


register_at_fork(after_in_child=_forget_in_child)


class Lock:
    """An exclusive lock on the file at `path`, which is created if need be."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._open: tuple[int, os.stat_result] | None = None  # The locked file's descriptor and identity.
        self._pin: mmap.mmap | None = None

    @property
    def held(self) -> bool:
        return self._open is not None

    def acquire(self, timeout: float = 0.0) -> bool:
        """Takes the lock, or gives False if another holds it for `timeout` seconds. OSError if there can be no file."""
        deadline = time.monotonic() + timeout
        pause = _SHORTEST_PAUSE
        while not self._try_acquire():
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * _PAUSE_GROWTH, _MAX_PAUSE)
        return True

    def _try_acquire(self) -> bool:
        if self._open is not None and not self._is_still_at_path(self._open[1]):
            self.release()  # Its file has been deleted, and another process could lock a new one.
        if self._open is None:
            descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                identity = os.fstat(descriptor)
                system.lock(descriptor)
            except OSError as error:
                os.close(descriptor)
                if isinstance(error, system.busy_error):
                    return False
                raise
            self._open = descriptor, identity
            _held.add(self)
        return True

    def _is_still_at_path(self, identity: os.stat_result) -> bool:
        try:
            return os.path.samestat(os.stat(self.path), identity)
        except ABSENT:
            return False

    def pin(self) -> None:
        """Makes a held lock outlast a daemon's closing of all descriptors: a mapping keeps the file open."""
        if self._open is not None and self._pin is None and system.can_pin_locks:
            os.ftruncate(self._open[0], _PIN_BYTES)
            self._pin = mmap.mmap(self._open[0], _PIN_BYTES)

    def release(self, *, unlock: bool = True) -> None:
        """Lets go of the lock, if it is held. Without `unlock` it only closes this process's descriptor."""
        if self._open is None:
            return
        descriptor, identity = self._open
        self._open = None
        _held.discard(self)
        if self._pin is not None:
            unmap(self._pin, _PIN_BYTES)
            self._pin = None
        try:
            if _is_still_open(descriptor, identity):
                try:
                    if unlock:
                        system.unlock(descriptor)
                finally:
                    os.close(descriptor)
        except OSError:
            reraise_signal_exception()


def _is_still_open(descriptor: int, identity: os.stat_result) -> bool:
    """A daemon closes all descriptors, and this number may by now be a file of its own."""
    try:
        return os.path.samestat(os.fstat(descriptor), identity)
    except OSError as error:
        reraise_signal_exception()
        return error.errno != errno.EBADF


def unmap(mapping: mmap.mmap, file_size: int) -> None:
    """Closes a map of a file of `file_size` bytes, if that is safe.

    Closing a map closes a descriptor that it keeps. After a daemon has closed all descriptors, that number may belong
    to another file, which shows in the size. Such a map is left open.
    """
    try:
        if mapping.closed or mapping.size() == file_size:
            return mapping.close()
    except OSError:
        reraise_signal_exception()
    mapping.seek(0, os.SEEK_END)  # Writing to it now fails, as if it were closed.
    _abandoned_maps.append(mapping)


def is_held(path: str) -> bool:
    """Whether any process holds the lock at `path`. It raises OSError if that cannot be told."""
    if any(lock.path == path for lock in list(_held)):
        return True  # We know of our own locks even if their files have been deleted.
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except ABSENT:
        return False
    try:
        system.probe_lock(descriptor)
    except system.busy_error:
        return True
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    finally:
        os.close(descriptor)
    return False
