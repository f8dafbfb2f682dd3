"""Forks the program for work of our own, without a warning, and without finalising its other threads' objects."""

from __future__ import annotations

import gc
import os
import re
import sys
import warnings
from _thread import _local

# Python and JAX warn of a fork in a process that has threads.
_IGNORE_FORK_WARNINGS = ("ignore", re.compile(".*fork"), Warning, None, 0)

_kept_in_child: list[object] = []


def fork() -> int:
    """In the child, Python frees the other threads' local data, which could flush a file or delete a temporary one."""
    local_data = _thread_local_data() if len(sys._current_frames()) > 1 else []
    # `catch_warnings` would make each warning that has been shown once show again.
    filters: list[object] = vars(warnings)["filters"]
    filters.insert(0, _IGNORE_FORK_WARNINGS)
    try:
        pid = os.fork()
    finally:
        filters.remove(_IGNORE_FORK_WARNINGS)
    if pid == 0:
        _kept_in_child.append(local_data)
    return pid


def is_own_fork() -> bool:
    """Whether this process is such a fork, or comes from one."""
    return bool(_kept_in_child)


def _thread_local_data() -> list[object]:
    classes: list[type] = [_local]
    for cls in classes:
        classes += type.__subclasses__(cls)
    instances = [each for each in gc.get_referrers(*classes) if type(each) in classes]
    return [list(each.values()) for each in gc.get_referents(*instances) if type(each) is dict]
