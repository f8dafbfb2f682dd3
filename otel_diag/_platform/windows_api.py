"""What the standard library lacks of the Windows API: job objects, shared locks, and facts about a process."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING, Any

from .._base.own_imports import own_imports
from .base import Group, Memory

assert sys.platform == "win32"

import _winapi  # noqa: E402
import ctypes  # noqa: E402
from ctypes import byref, c_int64, c_size_t, c_uint32, c_uint64, c_void_p, sizeof  # noqa: E402

if TYPE_CHECKING:
    from subprocess import Popen

# This instance is our own, so the program's `ctypes.windll` stays as it is.
_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateJobObjectW.restype = c_void_p

_CREATE_SUSPENDED = 0x4
_PROCESS_QUERY_LIMITED_INFORMATION = 0x1000
_VIRTUAL_TERMINAL_PROCESSING = 0x4
_LOCKFILE_FAIL_IMMEDIATELY = 0x1
_ERROR_LOCK_VIOLATION = 33
_JOB_OBJECT_LIMIT_BREAKAWAY_OK = 0x800
_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE = 0x2000
# The classes of a job's information.
_BASIC_ACCOUNTING = 1
_BASIC_PROCESS_ID_LIST = 3
_EXTENDED_LIMITS = 9
_MAX_PROCESSES = 4096
# A FILETIME counts steps of 100 ns since 1601.
_FILETIME_OF_1970 = 116_444_736_000_000_000


class _BasicLimits(ctypes.Structure):
    _fields_ = (
        ("time_limits", c_int64 * 2),
        ("flags", c_uint32),
        ("working_set_limits", c_size_t * 2),
        ("process_limit", c_uint32),
        ("affinity", c_size_t),
        ("priority_and_scheduling", c_uint32 * 2),
    )


class _ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", _BasicLimits), ("io_counters", c_uint64 * 6), ("memory_limits", c_size_t * 4))


class _ProcessIds(ctypes.Structure):
    _fields_ = (("assigned", c_uint32), ("listed", c_uint32), ("ids", c_size_t * _MAX_PROCESSES))


class _MemoryCounters(ctypes.Structure):
    _fields_ = (("size_and_faults", c_uint32 * 2), ("peak", c_size_t), ("now", c_size_t), ("others", c_size_t * 6))


class _MemoryStatus(ctypes.Structure):
    _fields_ = (("size", c_uint32), ("load", c_uint32), ("total", c_uint64), ("free", c_uint64), ("more", c_uint64 * 5))


def memory_of(handle: int) -> Memory | None:
    counters = _MemoryCounters()
    is_known = _kernel.K32GetProcessMemoryInfo(c_void_p(handle), byref(counters), sizeof(counters))
    return Memory(counters.now, counters.peak) if is_known else None


def available_memory() -> int | None:
    status = _MemoryStatus(sizeof(_MemoryStatus))
    return int(status.free) if _kernel.GlobalMemoryStatusEx(byref(status)) else None


def can_lock_shared(handle: int) -> bool:
    """Tries the file's first byte, and lets go at once. `msvcrt.locking` has no shared mode."""
    overlapped = (c_uint64 * 4)()
    if not _kernel.LockFileEx(c_void_p(handle), _LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, overlapped):
        return ctypes.get_last_error() != _ERROR_LOCK_VIOLATION
    _kernel.UnlockFileEx(c_void_p(handle), 0, 1, 0, overlapped)
    return True


def set_signal_handler(number: int, *, aborts: bool) -> None:
    """Sets the C library's own `abort` as the handler, or else the default."""
    library = ctypes.CDLL("ucrtbase")
    library.signal(number, library.abort if aborts else None)


def turn_ansi_codes_on(console: int) -> bool:
    mode = c_uint32()
    is_console = _kernel.GetConsoleMode(c_void_p(console), byref(mode))
    return bool(is_console and _kernel.SetConsoleMode(c_void_p(console), mode.value | _VIRTUAL_TERMINAL_PROCESSING))


class Process:
    """An open process. Its exit code can still be read once it has ended, and its id goes to no other."""

    def __init__(self, pid: int) -> None:
        self.handle = _winapi.OpenProcess(_PROCESS_QUERY_LIMITED_INFORMATION | _winapi.SYNCHRONIZE, False, pid)

    def exit_code(self) -> int | None:
        has_ended = _winapi.WaitForSingleObject(self.handle, 0) == _winapi.WAIT_OBJECT_0
        return _winapi.GetExitCodeProcess(self.handle) if has_ended else None

    def ended_at(self) -> int:
        """In nanoseconds since 1970."""
        start, end, kernel, user = (c_uint64() for _ in range(4))
        _kernel.GetProcessTimes(c_void_p(self.handle), byref(start), byref(end), byref(kernel), byref(user))
        return max(end.value - _FILETIME_OF_1970, 0) * 100

    def close(self) -> None:
        _winapi.CloseHandle(self.handle)


class Job(Group):
    """Holds a process and all its descendants. Until `let_go`, they are killed when the job's owner dies."""

    process: Popen[bytes]

    def __init__(self) -> None:
        self._handle = c_void_p(_kernel.CreateJobObjectW(None, None))
        self._limit(_JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)

    def _limit(self, flags: int) -> None:
        limits = _ExtendedLimits()
        # Without this flag, a process could not start a child that asks to leave its job.
        limits.basic.flags = flags | _JOB_OBJECT_LIMIT_BREAKAWAY_OK
        _kernel.SetInformationJobObject(self._handle, _EXTENDED_LIMITS, byref(limits), sizeof(limits))

    def start(self, command: list[str] | str, creationflags: int = 0, **options: Any) -> Popen[bytes]:
        """The process begins suspended, so that it starts no other before it is in the job."""
        with own_imports:
            import subprocess

        self.process = subprocess.Popen(command, creationflags=creationflags | _CREATE_SUSPENDED, **options)
        handle = c_void_p(int(vars(self.process)["_handle"]))
        _kernel.AssignProcessToJobObject(self._handle, handle)
        ctypes.WinDLL("ntdll").NtResumeProcess(handle)  # Popen has closed the thread, which ResumeThread would need.
        return self.process

    def pids(self) -> list[int]:
        """Those of the processes that still run."""
        found = _ProcessIds()
        _kernel.QueryInformationJobObject(self._handle, _BASIC_PROCESS_ID_LIST, byref(found), sizeof(found), None)
        return list(found.ids[: found.listed])

    def cpu_time(self) -> int:
        accounts = (c_uint64 * 6)()  # It begins with the times in user mode and in the kernel.
        _kernel.QueryInformationJobObject(self._handle, _BASIC_ACCOUNTING, accounts, sizeof(accounts), None)
        return accounts[0] + accounts[1] or time.monotonic_ns()  # Wine keeps no accounts.

    def kill(self, exit_code: int) -> None:
        _kernel.TerminateJobObject(self._handle, exit_code)
        self.process.kill()  # It is outside the job if the system has refused to put it there.

    def let_go(self) -> None:
        self._limit(0)

    def end(self) -> int:
        self.kill(1)
        _kernel.CloseHandle(self._handle)
        return self.process.wait()
