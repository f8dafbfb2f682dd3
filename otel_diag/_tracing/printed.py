"""Remembers the exceptions that the program catches and prints, since many a script then exits with a bare code.

Only `otel-diag run` learns the exit code for certain. It gets the descriptions, and records them if that is not 0.
"""

from __future__ import annotations

import sys
from functools import lru_cache
from types import FrameType

from .. import _schema as schema
from .._base import register_at_fork
from .._base.guard import SuppressRecording, log_internal_error, recording_suppressed
from .._base.own_imports import own_imports
from .._source.headline import short_type
from .._source.tracebacks import traceback_of
from .._values import Attributes
from .._values.capture import Capture
from .._values.printing import printed
from .._values.redaction.redactor import Redactor
from .._values.static import instance_dict
from .._values.text import STACK_TRACE_BYTES
from . import exit_statements, stderr_tail, watcher_link
from .api import innermost_open_span
from .state import tracing

_MAX_REMEMBERED = 40
_MAX_TAIL_BYTES = 4096

# An exception itself is not kept, which would keep its frames alive.
_descriptions: list[Attributes] = []
_latest: object = None  # Identifies the last exception that was judged. Printing it once takes several calls.
_latest_described: object = None
_latest_harmless: object = None

register_at_fork(after_in_child=_descriptions.clear)


def _identity_of(error: BaseException) -> object:
    entry = traceback_of(error)
    return id(error), id(type(error)), entry and (id(entry), entry.tb_lineno), hash(printed(error))


def is_known(error: BaseException) -> bool:
    """Whether this exception has been remembered, or passed over as harmless."""
    return _latest is not None and _latest == _identity_of(error)


def is_quoted_in(text: str) -> bool:
    """Whether this text repeats a remembered exception, as the report of unittest does."""
    return any(short_type(str(each[schema.EXCEPTION_TYPE])) + ":" in text for each in _descriptions)


def pass_over(error: BaseException) -> None:
    """For an exception that needs no description, such as one that is being recorded."""
    global _latest
    _latest = _identity_of(error)


def note_harmless(error: BaseException) -> None:
    """For an exception that the program itself calls harmless, in a warning or a log message below the level ERROR."""
    global _latest_described, _latest_harmless
    pass_over(error)
    _latest_harmless = None if isinstance(error, ImportError) else _latest
    if _latest == _latest_described and _descriptions:
        _descriptions.pop()  # The program formatted it in order to log it.
        _latest_described = None


def is_latest_harmless() -> bool:
    return _latest == _latest_harmless


def remember(error: BaseException) -> None:
    global _latest_described
    config = tracing.config
    if config is None or not config.is_supervised or not tracing.keeps_endings or recording_suppressed.get():
        return
    try:
        if isinstance(error, SystemExit) or is_known(error):
            return
        pass_over(error)
        open_span = innermost_open_span()
        with SuppressRecording():
            from .._record import failures

            if _is_optional_import(error) or failures.recorded_failure(error, open_span):
                return
            if recorder := tracing.journal_recorder():
                if len(_descriptions) == _MAX_REMEMBERED:
                    del _descriptions[_MAX_REMEMBERED // 2]  # The first and the last say the most.
                _descriptions.append(failures.describe_exception(recorder.capture, error))
                _latest_described = _latest
                stderr_tail.clear()  # Only what the program writes after this exception can say more.
    except Exception:
        log_internal_error("noting a printed exception")


def _is_optional_import(error: BaseException) -> bool:
    """Whether a `try` around an import has caught it, and the program goes on without that module."""
    entry = traceback_of(error)
    if not isinstance(error, ImportError) or entry is None:
        return False
    with own_imports:
        from opcode import opname

    catcher: FrameType = entry.tb_frame
    callee = entry.tb_next.tb_frame.f_globals.get("__name__") if entry.tb_next else None
    is_import = opname[catcher.f_code.co_code[entry.tb_lasti]].startswith("IMPORT") or callee == "importlib"
    handler = exit_statements.handler_around(catcher.f_code.co_filename, catcher.f_lineno)
    return (is_import or handler.names_import_error) and not handler.gives_up


def learn_secrets_in(frames: list[FrameType]) -> None:
    """An exit's message, or what the program wrote before it, may quote one of its variables."""
    _redactor(tuple(tracing.ensure_config().settings.redact)).learn_from(frames)


@lru_cache(maxsize=1)
def _redactor(more_names: tuple[str, ...]) -> Redactor:
    return Redactor(more_names)


def tell_watcher() -> None:
    """Sends the exceptions, and the end of stderr."""
    config = tracing.config
    if config is None or not config.is_supervised or not tracing.keeps_endings:
        return
    text = stderr_tail.text()
    if is_quoted_in(text):
        text = ""
    for description in _descriptions:
        watcher_link.tell(printed=description)
    _descriptions.clear()
    stderr_tail.clear()
    if text and not isinstance(getattr(sys, "last_value", None), MemoryError):
        # The text is redacted before it is cut into lines, since a secret may take several.
        capture = Capture(config.settings)
        for name, value in list(instance_dict(sys.modules.get("__main__")).items()):
            capture.redactor.hides(str(name), value)
        lines = capture.tail(text, STACK_TRACE_BYTES).split("\n")[-stderr_tail.MAX_LINES :]
        watcher_link.tell(stderr_tail=capture.tail("\n".join(lines), _MAX_TAIL_BYTES))
