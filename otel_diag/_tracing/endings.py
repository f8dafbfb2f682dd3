"""Records the exception that ends a process or a thread, whether or not a span was open."""

from __future__ import annotations

import atexit
from _weakref import ref as weak_reference
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING

from .. import _schema as schema
from .._base import lifecycle, register_at_fork
from .._base.guard import SuppressRecording, log_internal_error
from .._platform import system
from .._record.callsite import Callsite
from .._source.locations import Frame
from .._source.tracebacks import frames_along, traceback_of
from .._values.static import name_of
from .._values.text import label
from . import exit_statements, explainers, printed, watcher_link
from .api import innermost_open_span
from .exit_calls import ExitCall, is_main_thread
from .state import tracing

if TYPE_CHECKING:
    from .._record.failure_tracker import Failure
    from .._record.span import Span

_SITE = Callsite("ending", {schema.KIND: schema.KIND_CONTEXT})

_MAX_FRAMES_TOLD = 100


class _ProcessEnding:
    """Records what ended this process, once."""

    _exit_call: Callable[[], ExitCall | None]

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.is_recorded = False
        self._forget_exit_call()
        self._has_python_written = False

    def uncaught(
        self, error: BaseException, frames: list[Frame] | None = None, cause: BaseException | None = None
    ) -> None:
        """With a `cause`, that is the failure, and `error` is the exit which it led to."""
        if self.is_recorded or not (tracing.keeps_endings or tracing.has_journal):
            return
        self.is_recorded = True
        self._forget_exit_call()
        if isinstance(error, MemoryError):
            system.release_reserve()
            # Python may have had no room for a traceback, and our present stack must not stand in for one.
            frames = frames_along(traceback_of(error))
            # There may still be no room to record anything. `run` then makes the record from this.
            watcher_link.tell(out_of_memory_at=frames[-_MAX_FRAMES_TOLD:])
        try:
            printed.pass_over(error)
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
            if failure is not None and explainers.on_fatal_failure is not None:
                explainers.on_fatal_failure(cause or error, failure)
        except Exception:
            log_internal_error("recording an uncaught exception")

    def exit_was_called(self, error: SystemExit, handled: BaseException | None, stack: list[FrameType]) -> None:
        if not isinstance(handled, SystemExit):
            self._settle_exit_call()  # A tool that runs the script may be repeating the script's own exit.
        self._forget_exit_call()
        if error.code not in (None, 0) and stack and not self.is_recorded:
            call = ExitCall(error, handled, stack, self._exit_call_is_freed)
            self._exit_call = weak_reference(call)
            self._exit_call_id = id(call)
            printed.learn_secrets_in(stack)
            # The call holds the program's frames, which must be gone before the program's own exit handlers run.
            atexit.unregister(self._settle_exit_call)
            atexit.register(self._settle_exit_call)

    def _forget_exit_call(self) -> None:
        self._exit_call = type(None)
        self._exit_call_id = 0

    def _exit_call_is_freed(self, call: ExitCall) -> None:
        """Either the program has caught the exception and is done with it, or Python is ending the process."""
        if id(call) == self._exit_call_id and not lifecycle.is_exiting():
            self._forget_exit_call()
            if is_main_thread() and call.has_left_the_program():
                self._exit_call = lambda: call

    def python_wrote(self, text: str) -> None:
        """Python itself writes to stderr, with no code running, when it prints the message of a SystemExit."""
        self._settle_exit_call()
        if not self.is_recorded and not self._has_python_written and not lifecycle.is_exiting():
            self._has_python_written = True
            if lines := exit_statements.lines_that_raise(text):
                self.uncaught(SystemExit(text), lines if len(lines) == 1 else [])

    def script_has_ended(self) -> None:
        if (error := lifecycle.exception_that_left_the_script()) is not None:
            self.uncaught(error)
        self._settle_exit_call()

    def _settle_exit_call(self) -> None:
        call = self._exit_call()
        self._forget_exit_call()
        if call is None or not call.has_left_the_program():
            return
        if not isinstance(call.code, int):
            self.uncaught(call.copy_of_error(), call.frames)
        elif call.printed_error and not printed.is_quoted_in(call.printed_error):
            self.uncaught(SystemExit(call.printed_error), call.frames)
        elif call.cause:
            # A handler that exits with a bare code reports the exception that it caught.
            self.uncaught(call.copy_of_error(), call.frames, cause=call.cause)
        else:
            watcher_link.tell(exited_at=call.frames[-_MAX_FRAMES_TOLD:])


process_ending = _ProcessEnding()
register_at_fork(after_in_child=process_ending.reset)


def record_thread_ending(error: BaseException | None) -> None:
    if error is not None and not isinstance(error, SystemExit):  # A thread that raises SystemExit ends in silence.
        _record_outside_spans(error, schema.ENDING_OF_THREAD)


def record_ignored_exception(error: BaseException) -> None:
    """For an exit handler's exception, which Python prints, and which leaves the exit code as it was."""
    _record_outside_spans(error, schema.ENDING_OF_EXIT_HANDLER)


def _record_outside_spans(error: BaseException, ending: str) -> None:
    try:
        if tracing.keeps_endings:
            printed.pass_over(error)
            with SuppressRecording(), _recorded_failure(error, ending):
                pass
    except Exception:
        log_internal_error("recording an uncaught exception")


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
