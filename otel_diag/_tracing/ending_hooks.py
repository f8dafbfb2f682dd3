"""The hooks through which we learn how a process or a thread ends, and which exceptions the program prints."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from io import TextIOWrapper
from types import ModuleType
from typing import Any

from .._base.guard import log_internal_error, recording_suppressed
from .._hooks.compilers import is_under_dynamo
from .._hooks.imports import when_imported
from .._hooks.patches import Patch, Patches
from .._source.locations import owner_of
from .._source.tracebacks import frames_along, is_ours, traceback_of
from .._values.printing import printed as text_of
from .._values.static import name_of
from . import abrupt_exit, printed, stderr_tail
from .endings import process_ending, record_ignored_exception, record_thread_ending
from .exit_calls import WORKER_RUNNERS, is_main_thread, stack_from
from .state import tracing

_Hook = tuple[str, str, Any]

_ERROR_LEVEL = 40
_MAX_SEARCHED_CHARACTERS = 80

_patches = Patches(steps_aside=is_under_dynamo)
_stop_watching_imports: Callable[[], None] | None = None


def _before(look: Callable[..., None]) -> Callable[..., Any]:
    """A hook that shows each call's arguments to `look`, and then makes the call."""

    def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            if not recording_suppressed.get():
                look(*args, **kwargs)
        except Exception:
            log_internal_error("finding how the program ends")
        return original(*args, **kwargs)

    return around


def _exit(exit_now: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """Stands in for `sys.exit`, and for the builtins `exit` and `quit`."""
    try:
        handled = sys.exc_info()[1]
        exit_now(*args, **kwargs)
    except SystemExit as error:
        _note_exit(error, handled)
        raise
    finally:
        del handled


def _create_exit(create: Callable[..., None], error: SystemExit, /, *args: Any, **kwargs: Any) -> None:
    """Stands in for the constructor of a library's own SystemExit."""
    create(error, *args, **kwargs)
    _note_exit(error, sys.exc_info()[1])


def _note_exit(error: SystemExit, handled: BaseException | None) -> None:
    try:
        if is_main_thread():
            process_ending.exit_was_called(error, handled, stack_from(sys._getframe()))
    except Exception:
        log_internal_error("noting an exit")


def _look_at_excepthook(_type: object = None, error: object = None, traceback: Any = None, *_: object) -> None:
    if not isinstance(error, BaseException) or hasattr(sys, "ps1") or sys.flags.inspect:
        return
    callers = stack_from(sys._getframe())
    # A tool such as coverage runs the script, and then calls the hook as Python would have.
    first = getattr(traceback, "tb_frame", None)
    has_left_script = first and first.f_globals.get("__name__") == "__main__" and first.f_code.co_name == "<module>"
    if (error is getattr(sys, "last_value", None) and not callers) or (has_left_script and first not in callers):
        process_ending.uncaught(error)
    else:
        printed.remember(error)


def _look_at_unraisable(unraisable: Any) -> None:
    """A library's finaliser that fails at shutdown says nothing about the program, but its own exit handler does."""
    error = unraisable.exc_value
    is_users = any(owner_of(file) == "user" for file, _, _ in frames_along(unraisable.exc_traceback))
    if is_users and error is not None and not isinstance(error, SystemExit):
        if "atexit" in (unraisable.err_msg or ""):
            record_ignored_exception(error)
        else:
            printed.remember(error)


def _look_at_write(text: object = "", *_: object) -> None:
    if not issubclass(type(text), str):
        return
    text = str.__str__(text)  # loguru writes a subclass.
    writer = sys._getframe().f_back
    while writer is not None and (is_ours(writer.f_code.co_filename) or writer.f_code.co_name == "write"):
        writer = writer.f_back
    if users := stderr_tail.users_frame(writer):
        printed.learn_secrets_in([users])
    handled = sys.exc_info()[1]
    if handled is not None:
        if _catcher_of(handled) in WORKER_RUNNERS:
            process_ending.uncaught(handled)
        elif not printed.is_known(handled) and _is_mentioned(handled, text):
            is_warning = writer is not None and writer.f_globals.get("__name__") in ("warnings", "_py_warnings")
            (printed.note_harmless if is_warning else printed.remember)(handled)
        if printed.is_known(handled):
            if printed.is_latest_harmless():
                stderr_tail.add_about_harmless_exception(text)
            return
    if writer is None:
        process_ending.python_wrote(text)
    stderr_tail.add(text, writer)


def _look_at_bytes(data: object = b"", *_: object) -> None:
    """A program that wants another encoding puts a new TextIOWrapper around the buffer of stderr."""
    stream = sys.stderr
    if type(data) is bytes and stream is not sys.__stderr__ and type(stream) is TextIOWrapper:
        _look_at_write(data.decode(stream.encoding, "replace"))


def _is_mentioned(error: BaseException, text: str) -> bool:
    message = text_of(error)[:_MAX_SEARCHED_CHARACTERS].strip()
    return name_of(type(error)) in text or (bool(message) and message in text)


def _catcher_of(error: BaseException) -> object:
    """The name of the module that has caught an exception."""
    entry = traceback_of(error)
    return entry and entry.tb_frame.f_globals.get("__name__")


def _look_at_formatting(_self: object, _type: object = None, error: object = None, *_: object, **options: Any) -> None:
    """All of `traceback`'s functions come here. Libraries format many exceptions that they never show."""
    if isinstance(error, BaseException) and options.get("_seen") is None and (entry := traceback_of(error)):
        if _catcher_of(error) in WORKER_RUNNERS:
            process_ending.uncaught(error)
            return
        # From release 3.13 on, Python's own printing of an uncaught exception comes here too, with no user's frame.
        is_by_program = not process_ending.is_recorded and stderr_tail.users_frame(sys._getframe()) is not None
        if is_by_program and owner_of(entry.tb_frame.f_code.co_filename) == "user":
            printed.remember(error)


def _look_at_log_record(_logger: object, record: Any) -> None:
    error = record.exc_info[1] if type(record.exc_info) is tuple else None
    if record.levelno >= _ERROR_LEVEL:
        if isinstance(error, BaseException):
            printed.remember(error)
    elif isinstance(harmless := error or sys.exc_info()[1], BaseException):
        printed.note_harmless(harmless)


def _look_at_test_result(_result: object, *args: Any, **_: object) -> None:
    """The last argument of unittest's `addError`, `addFailure` and `addSubTest` is that of `sys.exc_info`."""
    if args and type(args[-1]) is tuple and isinstance(args[-1][1], BaseException):
        printed.remember(args[-1][1])


def _make_thread_excepthook(make: Callable[[], Callable[[Any], None]]) -> Callable[[Any], None]:
    """Stands in for the function that gives each thread its way to `threading.excepthook`, which is the program's."""
    invoke_excepthook = make()

    def record_and_invoke(ended: Any) -> None:
        record_thread_ending(sys.exc_info()[1])
        invoke_excepthook(ended)

    return record_and_invoke


# For each module: a class or nothing, a function's name, and the hook on it.
_HOOKS: dict[str, list[_Hook]] = {
    "_sitebuiltins": [("Quitter", "__call__", _exit)],
    "fire.core": [("FireExit", "__init__", _create_exit)],
    "logging": [("Logger", "callHandlers", _before(_look_at_log_record))],
    "threading": [("", "_make_invoke_excepthook", _make_thread_excepthook)],
    "traceback": [("TracebackException", "__init__", _before(_look_at_formatting))],
    "unittest.result": [
        ("TestResult", name, _before(_look_at_test_result)) for name in ("addError", "addFailure", "addSubTest")
    ],
}


def _patch(module: ModuleType) -> None:
    for class_name, name, hook in _HOOKS.get(module.__name__, ()):
        owner = getattr(module, class_name, None) if class_name else module
        if hasattr(owner, name) and owner is not None:  # A module of the user's may merely share the name.
            _patches.wrap(owner, name, hook)
    if module.__name__ == "threading":
        # Python waits for the program's threads before any atexit handler runs, and they may never end.
        with suppress(RuntimeError, AttributeError):  # That wait has begun already.
            module._register_atexit(process_ending.script_has_ended)


def _patch_sys() -> None:
    _patches.wrap(sys, "exit", _exit)
    for name, look in (("excepthook", _look_at_excepthook), ("unraisablehook", _look_at_unraisable)):
        is_default = getattr(sys, name) is getattr(sys, f"__{name}__")
        _patches.wrap(sys, name, _before(look))
        if is_default:  # Libraries compare the two, to learn whether the program has set a hook.
            _patches.apply(Patch(sys, f"__{name}__", getattr(sys, name)))
    if hasattr(sys.__stderr__, "__dict__"):
        _patches.wrap(sys.__stderr__, "write", _before(_look_at_write))
    with suppress(ValueError, AttributeError):  # It may be detached or missing.
        _patches.wrap(sys.__stderr__.buffer, "write", _before(_look_at_bytes))  # type: ignore[union-attr]


def set_enabled(enabled: bool) -> None:
    global _stop_watching_imports
    if enabled and _stop_watching_imports is None:
        _stop_watching_imports = when_imported(_patch, _HOOKS)
        _patch_sys()
    elif not enabled and _stop_watching_imports is not None:
        _stop_watching_imports()
        _stop_watching_imports = None
        _patches.undo()


def _at_exit() -> None:
    if _stop_watching_imports is not None:
        try:
            process_ending.script_has_ended()
            printed.tell_watcher()
        except Exception:
            log_internal_error("recording how the program ended")


tracing.on_exit(_at_exit)
abrupt_exit.listeners.append(_at_exit)
