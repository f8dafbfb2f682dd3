"""Records the exception that ends a process or a thread, whether or not a span was open."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

from .. import _lifecycle
from .. import _schema as schema
from .._guard import SuppressRecording, log_internal_error
from .._hooks import main_script
from .._hooks.imports import when_imported
from .._hooks.patches import Patches
from .._memory import release_reserve
from .._record.callsite import Callsite
from .._values.places import Frame
from .._values.stacks import frames_along, innermost_frame, link_of, traceback_of
from .._values.static import name_of
from .._values.text import label
from . import explainers, last_printed, watcher_link
from .api import innermost_open_span
from .state import tracing

if TYPE_CHECKING:
    from .._record.failure_tracker import Failure
    from .._record.span import Span

_SITE = Callsite("ending", {schema.KIND: schema.KIND_CONTEXT})

_MOST_FRAMES_TOLD = 100

_patches = Patches()
_stop_watching_imports: Callable[[], None] | None = None


class _ProcessEnding:
    """Records what ended this process, once. It is the listener for the main script."""

    def __init__(self) -> None:
        self.is_recorded = False

    def uncaught(
        self, error: BaseException, frames: list[Frame] | None = None, cause: BaseException | None = None
    ) -> None:
        """With a `cause`, that is the failure, and `error` is the exit which it led to."""
        if self.is_recorded or not (tracing.keeps_endings or tracing.has_journal):
            return
        self.is_recorded = True
        if isinstance(error, MemoryError):
            release_reserve()
            # Python may have had no room for a traceback, and our present stack must not stand in for one.
            frames = frames_along(traceback_of(error))
            # There may still be no room to record anything. `run` then makes the record from this.
            watcher_link.tell(out_of_memory_at=frames[-_MOST_FRAMES_TOLD:])
        try:
            if cause is None:
                recording = _recorded_failure(error, schema.ENDING_OF_PROCESS, frames, innermost_open_span())
            else:
                recording = _recorded_failure(cause, schema.ENDING_OF_PROCESS, None, innermost_open_span())
            # The note is written while the span is open, because at exit the end of a root closes the journal.
            with SuppressRecording(), recording as failure:
                from .._record.failures import describe_uncaught

                if recorder := tracing.journal_recorder():
                    tracing.add_journal_note("uncaught", describe_uncaught(recorder.capture, error, failure, frames))
                    watcher_link.tell(has_recorded_ending=True)
        except Exception:
            log_internal_error("recording an uncaught exception")

    def exited(self, error: SystemExit | None, traceback: TracebackType) -> None:
        if error is not None and error.code in (None, 0):
            return
        frames = frames_along(traceback)
        message = _usage_error(traceback)
        if message is None and error is not None and not isinstance(error.code, int):
            message = error.code
        handled = (link_of(error, "__context__") or _reported_by_click(traceback)) if error is not None else None

        if error is not None and message is error.code:
            self.uncaught(error, frames)
        elif message is not None:
            self.printed_exit_message(message, frames)
        elif error is not None and isinstance(handled, BaseException) and not isinstance(handled, SystemExit):
            # A handler that exits with a bare code reports the exception that it caught.
            self.uncaught(error, frames, cause=handled)
        else:
            watcher_link.tell(exited_at=frames[-_MOST_FRAMES_TOLD:])

    def printed_exit_message(self, message: object, frames: list[Frame]) -> None:
        self.uncaught(SystemExit(message), frames)


_process_ending = _ProcessEnding()


def _usage_error(traceback: TracebackType) -> object:
    """argparse prints its message and then exits with a bare code, so the message is only in its last frame."""
    frame = innermost_frame(traceback)
    if frame.f_globals.get("__name__") != "argparse" or not frame.f_locals.get("status"):
        return None
    return str(frame.f_locals.get("message") or "").strip() or None


def _reported_by_click(traceback: TracebackType) -> object:
    """click exits after its handler has ended, and by then holds only the exception's `show` method."""
    frame = innermost_frame(traceback)
    if frame.f_globals.get("__name__") != "click.core":
        return None
    return getattr(frame.f_locals.get("report"), "__self__", None)


@contextmanager
def _recorded_failure(
    error: BaseException, ending: str, frames: list[Frame] | None = None, open_span: Span | None = None
) -> Iterator[Failure | None]:
    """The failure that the exception continues. Else it becomes one in the span that is open, or in one of its own."""
    from .._record import failures

    failure = failures.escaped_failure(error)
    if failure is None and open_span is not None and tracing.keeps_endings:
        explainers.explain(error, open_span)
        failure = failures.record_uncaught_in(open_span, error, frames)
    span = _start_ending_span(error, ending) if failure is None and tracing.keeps_endings else None
    try:
        if span:
            explainers.explain(error, span)
        yield failures.record_late_exception(span, error, frames) if span else failure
    finally:
        if span:
            span.finish()


def _start_ending_span(error: BaseException, ending: str) -> Span | None:
    # The application's own tracer is left out, since its exporter may print, or may have been shut down.
    recorder = tracing.journal_recorder()
    name = label(f"uncaught {name_of(type(error))}")
    return recorder.start(None, _SITE, [], {schema.ENDING: ending}, name) if recorder else None


def _record_at_exit() -> None:
    main_script.stop_listening()
    _record_exception_of_script()
    last_printed.tell_watcher()


def _record_exception_of_script() -> None:
    if (error := _lifecycle.exception_that_left_the_script()) is not None:
        _process_ending.uncaught(error)


def _make_thread_excepthook(make: Callable[[], Callable[[Any], None]]) -> Callable[[Any], None]:
    """Stands in for the function that gives each thread its way to `threading.excepthook`, which is the program's."""
    invoke_excepthook = make()

    def record_and_invoke(thread: Any) -> None:
        error = sys.exc_info()[1]
        try:
            # A thread that raises SystemExit ends in silence.
            if error is not None and not isinstance(error, SystemExit) and tracing.keeps_endings:
                with SuppressRecording(), _recorded_failure(error, schema.ENDING_OF_THREAD):
                    pass
        except Exception:
            log_internal_error("recording a thread's exception")
        invoke_excepthook(thread)

    return record_and_invoke


def _print_exception(print_exception: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    """Stands in for `traceback.print_exception`, which `print_exc` and `logging` call too."""
    error = args[1] if len(args) > 1 else kwargs.get("value", args[0] if args else None)
    if isinstance(error, BaseException):
        traceback = traceback_of(error)
        if traceback and traceback.tb_frame.f_globals.get("__name__") == "multiprocessing.process":
            # This is how the exception that ends a worker is reported.
            _process_ending.is_recorded = False  # A forked worker has a copy of its parent's.
            _process_ending.uncaught(error)
        elif error is _lifecycle.exception_that_left_the_script():
            _process_ending.uncaught(error)  # The program's own excepthook is printing it, and may never return.
        elif not isinstance(error, SystemExit):
            last_printed.remember(error)
    print_exception(*args, **kwargs)


def _patch(module: ModuleType) -> None:
    main_script.remember_frame()  # Every large program imports one of these modules.
    if module.__name__ == "threading":
        _patches.wrap(module, "_make_invoke_excepthook", _make_thread_excepthook)
        # Python waits for the program's threads before any atexit handler runs, and they may never end.
        with suppress(RuntimeError):  # That wait has begun already.
            module._register_atexit(_record_exception_of_script)
    else:
        _patches.wrap(module, "print_exception", _print_exception)


def set_enabled(enabled: bool) -> None:
    global _stop_watching_imports
    if enabled and _stop_watching_imports is None:
        _stop_watching_imports = when_imported(_patch, ("threading", "traceback"))
        main_script.listen(_process_ending)
    elif not enabled and _stop_watching_imports is not None:
        _stop_watching_imports()
        _stop_watching_imports = None
        _patches.undo()
        main_script.stop_listening()


tracing.on_exit(_record_at_exit)
