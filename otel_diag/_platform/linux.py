"""Linux, where `/proc` has the facts about processes. psutil has no peak, and must not enter a traced program."""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports
from .base import Channel, Memory
from .posix import Posix, ProcessGroup, SocketChannel

if TYPE_CHECKING:
    import mmap
    from subprocess import Popen

# The reserve is never written to, so it takes address space and no memory.
_RESERVE_BYTES = 16 << 20
_M_MMAP_THRESHOLD = -3


def status_fields(pid: int | str, *names: bytes) -> list[bytes] | None:
    """The first word of some fields of a process's status. None if the process has ended, or this is not Linux."""
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
            status = file.read()
        return [status[status.index(b"\n" + name + b":") :].split(None, 2)[1] for name in names]
    except (OSError, ValueError):
        reraise_signal_exception()
        return None


class MeasuredGroup(ProcessGroup):
    def cpu_time(self) -> int:
        if not os.path.isdir("/proc/self"):
            return super().cpu_time()
        ticks = 0
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
                fields = file.read().rpartition(b")")[2].split()
                ticks += sum(map(int, fields[11:15])) if fields and int(fields[2]) == self.pid else 0
        return ticks


class Linux(Posix):
    name = "Linux"
    can_fork = True
    lacks = ()
    can_read_native_stacks = True

    _reserve: mmap.mmap | None = None

    def own_command(self) -> list[str]:
        return list(sys.orig_argv)

    def memory(self, pid: int | None = None) -> Memory | None:
        fields = status_fields("self" if pid is None else pid, b"VmRSS", b"VmHWM")
        return Memory(*(int(kilobytes) * 1024 for kilobytes in fields)) if fields else None

    def available_memory(self) -> int | None:
        free = _number_in("/proc/meminfo", b"MemAvailable:")
        if free is None:
            return None
        with own_imports:
            import resource

        amounts = [free * 1024]
        # In a container, its own control group is at the root.
        for limit_file, usage_field in (("memory.max", b"anon "), ("memory/memory.limit_in_bytes", b"total_rss ")):
            path = f"/sys/fs/cgroup/{limit_file}"
            if (limit := _number_in(path)) is not None:
                amounts.append(limit - (_number_in(f"{path.rpartition('/')[0]}/memory.stat", usage_field) or 0))
        address_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_limit != resource.RLIM_INFINITY and (size := status_fields("self", b"VmSize")):
            amounts.append(address_limit - int(size[0]) * 1024)
        return max(min(amounts), 0)

    def hold_reserve(self) -> None:
        with own_imports:
            import mmap

        self._reserve = mmap.mmap(-1, _RESERVE_BYTES, mmap.MAP_PRIVATE)
        # Calling this method needs no memory, and it runs before our own exit handler, which was registered earlier.
        atexit.register(self._reserve.close)

    def release_reserve(self) -> None:
        if self._reserve is not None:
            self._reserve.close()

    def return_large_blocks(self) -> None:
        """After one model has been freed, glibc would keep the next one's weights in a heap that grows by half."""
        with own_imports:
            import ctypes

        if set_option := getattr(ctypes.pythonapi, "mallopt", None):
            set_option(_M_MMAP_THRESHOLD, 1 << 20)

    def group_of(self, pid: int, process: Popen[bytes] | None = None) -> ProcessGroup:
        return MeasuredGroup(pid, process)

    def channel_to_watcher(self) -> Channel:
        """With so small a buffer, a dying process waits until the watcher reads on, and can be examined meanwhile.

        Linux rounds the size up to its minimum. macOS would take it literally, and then refuse to pass a descriptor.
        """
        import _socket

        return SocketChannel((_socket.SO_SNDBUF, 1))


def _number_in(path: str, label: bytes = b"") -> int | None:
    """The number that follows `label` at the start of a line."""
    try:
        with open(path, "rb") as file:
            return next(int(line[len(label) :].split()[0]) for line in file if line.startswith(label))
    except (OSError, ValueError, StopIteration):
        reraise_signal_exception()
        return None
