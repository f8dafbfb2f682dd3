"""Flushes an idle worker of `multiprocessing.Pool` when its pool terminates it, as each `with Pool()` block does.

The application's exporter would otherwise lose the worker's spans. The SIGTERM handler is never set during a task,
because the task's native code could keep the handler from running, and the pool would hang.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from .._hooks.patches import Patches

_MAX_BYTES_OF_NO_TASK = 8  # A pickled None tells the worker to end.


def flush_at_termination(flush: Callable[[], None]) -> None:
    """Has no effect unless the caller runs in the task of a pool's worker process."""
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_globals.get("__name__"), frame.f_code.co_name) != ("multiprocessing.pool", "worker"):
        frame = frame.f_back
    variables = frame.f_locals if frame else {}
    if not hasattr(variables.get("inqueue"), "_reader"):
        return  # A ThreadPool's queue has no pipe.

    def flush_and_die(number: int, _frame: object) -> None:
        _signal.signal(number, _signal.SIG_DFL)
        try:
            flush()
        finally:
            _signal.raise_signal(number)

    def send_result(send_bytes: Callable[..., None], *args: Any) -> None:
        _replace_handler(_signal.SIG_DFL, flush_and_die)
        send_bytes(*args)

    def receive_task(receive_bytes: Callable[..., bytes], *args: Any) -> bytes:
        task = receive_bytes(*args)
        if len(task) > _MAX_BYTES_OF_NO_TASK:
            _replace_handler(flush_and_die, _signal.SIG_DFL)
        return task

    Patches().wrap(variables["outqueue"]._writer, "send_bytes", send_result)
    Patches().wrap(variables["inqueue"]._reader, "recv_bytes", receive_task)


def _replace_handler(previous: object, handler: object) -> None:
    if _signal.getsignal(_signal.SIGTERM) == previous:
        _signal.signal(_signal.SIGTERM, handler)
