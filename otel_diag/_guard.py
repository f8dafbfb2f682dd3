"""Keeps our faults, and our own activity, away from the traced program."""

from __future__ import annotations

import sys
from contextvars import ContextVar, Token

# True while otel_diag itself runs code that might be traced: a formatter, or an instrumented HTTP library.
silenced: ContextVar[bool] = ContextVar("otel_diag.silenced", default=False)

_said: set[str] = set()


class Silence:
    """A block in which nothing is recorded."""

    _token: Token[bool]

    def __enter__(self) -> None:
        self._token = silenced.set(True)

    def __exit__(self, *_: object) -> None:
        silenced.reset(self._token)


def warn(message: str, *, traceback: bool = False) -> None:
    try:
        import logging

        with Silence():
            logging.getLogger("otel_diag").warning("otel_diag: %s", message, exc_info=traceback)
    except Exception:
        pass  # A broken handler or a full stack leaves nowhere to report to.


def warn_once(message: str, *, key: str | None = None, traceback: bool = False) -> None:
    if (key or message) not in _said:
        _said.add(key or message)
        warn(message, traceback=traceback)


def fault(activity: str) -> None:
    """Reports the exception being handled, once for each activity."""
    if sys.exc_info()[0] is not RecursionError:  # That one is the program's, which is about to meet it too.
        warn_once(f"{activity} failed; the program goes on", traceback=True)
