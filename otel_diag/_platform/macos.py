"""macOS, where a forked child can crash in Apple's frameworks unless it calls `exec`."""

from __future__ import annotations

import os

from .._base.own_imports import own_imports
from .base import Channel, Memory
from .posix import Posix, SocketChannel

# `struct rusage_info_v4` of <sys/resource.h> has a UUID and then 35 numbers of 64 bits.
_RUSAGE_INFO_V4 = 4
_WORDS_OF_UUID = 2
_WORDS = _WORDS_OF_UUID + 35
_RESIDENT_SIZE = _WORDS_OF_UUID + 6
_LIFETIME_MAX_FOOTPRINT = _WORDS_OF_UUID + 28
_SO_NOSIGPIPE = 0x1022


class MacOS(Posix):
    name = "macOS"

    def has_display(self) -> bool:
        return True

    def channel_to_watcher(self) -> Channel:
        """A program that has restored SIGPIPE must not die of a watcher that has gone."""
        return SocketChannel((_SO_NOSIGPIPE, 1))

    def available_memory(self) -> int | None:
        with own_imports:
            import ctypes

        percent, size = ctypes.c_int(), ctypes.c_size_t(ctypes.sizeof(ctypes.c_int))
        read = ctypes.CDLL(None).sysctlbyname
        if read(b"kern.memorystatus_level", ctypes.byref(percent), ctypes.byref(size), None, ctypes.c_size_t(0)):
            return None
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * percent.value // 100

    def memory(self, pid: int | None = None) -> Memory | None:
        if pid is None:
            with own_imports:
                import resource

            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # macOS counts bytes.
            return Memory(peak, peak)
        with own_imports:
            import ctypes

        usage = (ctypes.c_uint64 * _WORDS)()
        if ctypes.CDLL(None).proc_pid_rusage(pid, _RUSAGE_INFO_V4, usage):
            return None
        return Memory(usage[_RESIDENT_SIZE], max(usage[_RESIDENT_SIZE], usage[_LIFETIME_MAX_FOOTPRINT]))
