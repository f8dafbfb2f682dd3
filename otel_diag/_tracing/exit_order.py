"""Runs our work at exit after that of `multiprocessing`, whose workers and their threads may still be recording."""

from __future__ import annotations

import sys
from collections.abc import Callable

# `multiprocessing` runs its finalisers from the highest priority down, and ours must come after all of its own.
_LAST_FINALIZER = -1000


def run_after_workers(on_exit: Callable[[], None]) -> None:
    """For an atexit handler. If that of `multiprocessing` has yet to end the workers, `on_exit` waits for it."""
    util = sys.modules.get("multiprocessing.util")
    if util is not None and not util.is_exiting():
        util.Finalize(None, on_exit, exitpriority=_LAST_FINALIZER)
    else:
        on_exit()


def register_if_worker(on_exit: Callable[[], None]) -> None:
    """A worker of `multiprocessing` runs no atexit handlers, so there `on_exit` joins its finalisers."""
    process = sys.modules.get("multiprocessing.process")
    util = sys.modules.get("multiprocessing.util")
    if process and util and process.parent_process():
        util.Finalize(None, _run_after_threads, args=(on_exit,), exitpriority=_LAST_FINALIZER)


def _run_after_threads(on_exit: Callable[[], None]) -> None:
    # A worker waits for its threads only after its finalisers, and those threads may still be recording.
    getattr(sys.modules.get("threading"), "_shutdown", lambda: None)()
    on_exit()
