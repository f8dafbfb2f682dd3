"""How much memory a process holds. psutil has no peak for Linux, and must not be loaded into a traced program."""

# Annotations are not postponed here: for a NamedTuple, compiling them would slow `import otel_diag` by a tenth.

import atexit
import sys
from typing import TYPE_CHECKING, NamedTuple

from .guard import reraise_signal_exception
from .own_imports import own_imports

if TYPE_CHECKING:
    import mmap

# The reserve is never written to, so it takes address space and no memory.
_RESERVE_BYTES = 16 << 20
_reserves: list["mmap.mmap"] = []

_M_MMAP_THRESHOLD = -3


class Memory(NamedTuple):
    """A process's resident size in bytes, now and at its highest."""

    now: int
    peak: int

    def growth_since(self, earlier: "Memory") -> int:
        """By how much the process grew. A new peak counts, even if that memory has been freed again."""
        highest = self.peak if self.peak > earlier.peak else self.now
        return max(highest - earlier.now, 0)


def status_fields(pid: int | str, *names: bytes) -> list[bytes] | None:
    """The first word of some fields of a process's status. None if the process has ended, or this is not Linux."""
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
            status = file.read()
        return [status[status.index(b"\n" + name + b":") :].split(None, 2)[1] for name in names]
    except (OSError, ValueError):
        reraise_signal_exception()
        return None


def memory_of(pid: int | str = "self") -> Memory | None:
    """None where the system does not say."""
    if fields := status_fields(pid, b"VmRSS", b"VmHWM"):
        return Memory(*(int(kilobytes) * 1024 for kilobytes in fields))
    if pid == "self" and sys.platform == "darwin":
        with own_imports:
            import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Memory(peak, peak)
    return None


def available_memory() -> int | None:
    """The bytes that this process can still take, by the system's count and under its limits. None off Linux."""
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


def return_large_blocks() -> None:
    """After one model has been freed, glibc would keep the next one's weights in a heap that grows by half again."""
    with own_imports:
        import ctypes

    if set_option := getattr(ctypes.pythonapi, "mallopt", None):
        set_option(_M_MMAP_THRESHOLD, 1 << 20)


def _number_in(path: str, label: bytes = b"") -> int | None:
    """The number that follows `label` at the start of a line."""
    try:
        with open(path, "rb") as file:
            return next(int(line[len(label) :].split()[0]) for line in file if line.startswith(label))
    except (OSError, ValueError, StopIteration):
        reraise_signal_exception()
        return None


def hold_reserve() -> None:
    """Sets aside some room, in which a process that has met its limit can still say so."""
    with own_imports:
        import mmap

    reserve = mmap.mmap(-1, _RESERVE_BYTES, mmap.MAP_PRIVATE)
    _reserves.append(reserve)
    # Calling this method needs no memory, and it runs before our own exit handler, which was registered earlier.
    atexit.register(reserve.close)


def release_reserve() -> None:
    # An iterator would need memory.
    if _reserves:
        _reserves[0].close()
