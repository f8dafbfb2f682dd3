"""Whether pystack can read the stacks of a live process."""

from __future__ import annotations

from functools import cache
from importlib.machinery import PathFinder

from .._platform import system


@cache
def has_pystack() -> bool:
    return system.can_read_native_stacks and PathFinder.find_spec("pystack") is not None


def needs_permission() -> bool:
    """Whether Yama lets pystack attach only to a process that has named who may."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            return file.read().strip() == "1" and has_pystack()
    except OSError:
        return False
