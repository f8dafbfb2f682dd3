"""Keeps our faults, and our own activity, away from the traced program."""

from __future__ import annotations

import sys
from contextvars import ContextVar, Token

# True while otel_diag itself runs code that might be traced: a formatter, or an instrumented HTTP library.
silenced: ContextVar[bool] = ContextVar("otel_diag.silenced", default=False)

_said: set[str] = set()
# Where the console exporter prints, so that a block that redirects stdout does not collect our spans.
console = sys.stdout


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


def pass_on_interrupt() -> None:
    """Raises the exception being handled if one of the program's signal handlers did, as a timeout's does."""
    entry = sys.exc_info()[2]
    while entry is not None and entry.tb_next is not None:
        # A handler is known by its argument: the very frame that it interrupted.
        for value in list(entry.tb_next.tb_frame.f_locals.values()):
            if any(each is entry.tb_frame for each in (value[:3] if type(value) is tuple else (value,))):
                raise
        entry = entry.tb_next


def fault(activity: str) -> None:
    """Reports the exception being handled, once for each activity."""
    pass_on_interrupt()
    if sys.exc_info()[0] is not RecursionError:  # That one is the program's, which is about to meet it too.
        warn_once(f"{activity} failed; the program goes on", traceback=True)
