"""Brings the messages of the standard `logging` module into the trace."""

from __future__ import annotations

import logging

from .._base.guard import log_internal_error, reraise_signal_exception
from .._settings.table import level_of_number
from .._tracing.api import innermost_open_span


class LoggingHandler(logging.Handler):
    """A `logging` handler that turns records into events of the current span.

    `extra={"error_code": ...}` gives a record a code.
    """

    def emit(self, record: logging.LogRecord) -> None:
        try:
            span = innermost_open_span()
            level = level_of_number(record.levelno)
            if span is not None and span.records_level(level):
                span.log(level, self._text(record), getattr(record, "error_code", None))
        except Exception:
            log_internal_error("recording a log record")

    def _text(self, record: logging.LogRecord) -> object:
        try:
            return self.format(record)
        except Exception:
            reraise_signal_exception()
            # The arguments do not fit the message. The program's own handlers will report that.
            return record.msg
