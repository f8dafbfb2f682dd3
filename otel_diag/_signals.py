"""Holds signals back from the calling thread, where the system can."""

from __future__ import annotations

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_CAN_HOLD = hasattr(signal, "pthread_sigmask")
ALARM = {signal.SIGALRM} if _CAN_HOLD else set()
ALL_BUT_FAULTS = signal.valid_signals() - {signal.SIGSEGV, signal.SIGBUS} if _CAN_HOLD else set()


@contextmanager
def held(signals: Iterable[int]) -> Iterator[None]:
    if not _CAN_HOLD:
        yield
        return
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, ())  # Asked apart: the call that blocks may run a handler.
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signals)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)
