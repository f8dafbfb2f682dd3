"""Holds signals back from the calling thread, where the system can."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CAN_HOLD = hasattr(signal, "pthread_sigmask")
ALARM = {signal.SIGALRM} if _CAN_HOLD else set()
# A fault cannot wait: blocking one of these would kill the process without running its handler.
ALL_BUT_FAULTS = signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS} if _CAN_HOLD else set()


@contextmanager
def held(signals: Iterable[int]) -> Iterator[None]:
    """Blocks these signals in this thread for a `with` block. Any that arrive are handled after it."""
    if not _CAN_HOLD:
        yield
        return
    # We read the mask in a call of its own. The call that blocks may run a handler that raises, and so return nothing.
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)
