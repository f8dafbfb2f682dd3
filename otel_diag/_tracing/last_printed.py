"""Remembers the last exception that the program printed, since many a script prints one and exits with a bare code.

Only `otel-diag run` learns the exit code for certain. It gets the description at exit, and records it if that is bad.
"""

from __future__ import annotations

import os

from .._guard import SuppressRecording, log_internal_error, recording_suppressed
from .._values import Attributes
from . import watcher_link
from .api import innermost_open_span
from .state import tracing

# The exception itself is not kept, which would keep its frames alive.
_description: Attributes = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_description.clear)


def remember(error: BaseException) -> None:
    config = tracing.config
    if config is None or not config.is_supervised or not tracing.keeps_endings or recording_suppressed.get():
        return
    try:
        open_span = innermost_open_span()
        with SuppressRecording():
            from .._record import failures

            _description.clear()
            if not failures.is_recorded(error, open_span) and (recorder := tracing.journal_recorder()):
                _description.update(failures.describe_exception(recorder.capture, error))
    except Exception:
        log_internal_error("noting a printed exception")


def tell_watcher() -> None:
    if _description:
        watcher_link.tell(last_printed=dict(_description))
