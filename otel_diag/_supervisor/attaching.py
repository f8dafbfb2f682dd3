"""The two ways in which `run` gets at the stacks of a live process: a signal, and pystack."""

from __future__ import annotations

import signal
from functools import cache
from importlib.machinery import PathFinder

# This makes each Python below us write its threads' stacks. It is ignored by default, so it harms no other process.
DUMP_SIGNAL = signal.SIGURG


@cache
def has_pystack() -> bool:
    return PathFinder.find_spec("pystack") is not None


def needs_permission() -> bool:
    """Whether Yama lets pystack attach only to a process that has named who may."""
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope") as file:
            return file.read().strip() == "1" and has_pystack()
    except OSError:
        return False
