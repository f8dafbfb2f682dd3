"""Turns each call of a function under `diagnose_step` into a step of a diagnostic and an event of a span."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._base.guard import log_internal_error, log_warning_once, reraise_signal_exception
from .._hooks.wrappers import Function
from .._record.callsite import Callsite
from .._tracing.api import innermost_open_span
from .._values.printing import printed
from . import _recording
from ._decorated import Args, DecoratedFunction, Kwargs
from .engine import Diagnostic

if TYPE_CHECKING:
    from .._record.steps import RunningStep

# A step's stack begins at the function's caller. Our `record_python_call` has only the wrapper to skip, because it
# does not count the decorators' other frames. The one of torch also counts `begin` and `run_callback`.
_FRAMES_TO_SKIP = 1
_FRAMES_FOR_TORCH_TO_SKIP = 3


class SteppedFunction(DecoratedFunction):
    """A function under `diagnose_step`."""

    def __init__(
        self,
        function: Function,
        get_context: Function,
        format_argument: Function,
        format_message: Function | None,
        rule: Any,
    ) -> None:
        callsite = Callsite.of(function, schema.KIND_STEP)
        super().__init__(function, callsite, get_context, format_argument, format_message)
        self._rule = rule

    def begin(self, args: Args, kwargs: Kwargs) -> SteppedCall | None:
        """Starts to record one call. Returns None if the call is to run unrecorded."""
        context = self.current_context()
        if context is None:
            return None
        try:
            diagnostic = context.inflight_diagnostic(rule=self._rule)
        except Exception as error:
            reraise_signal_exception()
            log_warning_once(f"the step {self.name} ran outside a diagnosed call ({printed(error)})")
            diagnostic = None
        try:
            state = self.format_arguments(args, kwargs)
            message = self.format_message(args, kwargs)
            if diagnostic is not None:
                skip = _FRAMES_TO_SKIP if isinstance(diagnostic, Diagnostic) else _FRAMES_FOR_TORCH_TO_SKIP
                record = diagnostic.record_python_call
                self.run_callback("diagnostic", record, None, self.function, state, message, skip)
            span = innermost_open_span()
            # The event belongs on the diagnostic's own span, which need not be the innermost. In a forked child that
            # span still looks open, but its journal is closed.
            own_span = _recording.span_by_diagnostic.get(id(diagnostic))
            if own_span is not None and own_span.is_open and not (own_span.journal and own_span.journal.closed):
                span = own_span
            step = None
            if span is not None:
                arguments, attributes = self.capture_call(span.recorder.capture, args, kwargs, state, message)
                step = span.start_step(self.callsite, arguments, attributes)
            return SteppedCall(self, state, step)
        except Exception:
            log_internal_error("recording a step")
            return None


class SteppedCall:
    """One running call of a `SteppedFunction`. The function's wrapper uses it as a `RecordedCall`."""

    def __init__(self, decorated: SteppedFunction, state: dict[str, Any], step: RunningStep | None) -> None:
        """The diagnostic holds the same `state` dictionary, so it gets the result that is added later."""
        self._decorated = decorated
        self._state = state
        self._step = step

    def returned(self, result: Any) -> None:
        try:
            text = self._decorated.format_value(result)
            self._state["return_values"] = text
            if self._step is not None:
                capture = self._step.span.recorder.capture
                self._step.finish(self._decorated.capture_result(capture, result, text))
        except Exception:
            log_internal_error("recording a step")

    def raised(self, error: BaseException) -> None:
        if self._step is not None:
            self._step.raised(error)

    def suspend(self) -> None:
        """A step is never in flight, so a generator's `yield` leaves nothing to put aside."""

    def resume(self, arguments: object) -> None:
        pass
