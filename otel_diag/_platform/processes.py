"""Facts about other processes. Only the command line imports this, so that no traced program loads psutil."""

from __future__ import annotations

import os
import time

import psutil


def birth_of(pid: int) -> str | None:
    """When a process started, which tells it from any other that has had its id. None if it is gone.

    The text is stored between commands, so it must not change when the system's clock is set.
    """
    try:
        process = psutil.Process(pid)
        if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
            return None
        started = process.create_time()
    except psutil.Error:
        return None
    if psutil.LINUX:
        # Linux counts from its boot, in clock ticks. psutil adds the time of that boot, which moves with the clock.
        return str(round((started - psutil.boot_time()) * os.sysconf("SC_CLK_TCK")))
    return " ".join(time.asctime(time.gmtime(started)).split())


def is_alive(pid: int, birth: str | None) -> bool:
    """Whether the process that had this birth still runs."""
    actual = birth_of(pid)
    # Release 0.1.0 stored the id of the boot in front of the ticks.
    return birth is not None and actual is not None and actual in (birth, birth.rpartition(" ")[2])


def family_of(pid: int) -> dict[int, str | None]:
    """The birth of a process and of each of its descendants, by id."""
    try:
        descendants = [each.pid for each in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:
        descendants = []
    return {each: birth_of(each) for each in (pid, *descendants)}
