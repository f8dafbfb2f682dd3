"""Turns each call of a function under `diagnose_call` into a diagnostic and a span."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._api.context_stacks import Frame
from .._base.guard import log_internal_error
from .._hooks.wrappers import CallArguments, Function
from .._record.callsite import Callsite
from .._record.context import get_current_span
from .._source.tracebacks import is_ours
from .._tracing.api import recorder_below
from .._values import Scalar
from .._values.text import label
from . import _deferred, _markdown, _recording, formatter, utils
from ._decorated import Args, DecoratedFunction, Kwargs
from ._model import Location, StackFrame
from .engine import Diagnostic, DiagnosticContext, _in_flight

if TYPE_CHECKING:
    from .._record.span import Span


@dataclass
class CallOptions:
    """The arguments of `diagnose_call` that `diagnose_step` does not share. A callback left at its default is None."""

    rule: Any
    level: Any
    exception_level: Any
    diagnostic_type: Any
    modifier: Function | None
    report_criterion: Function | None


class DiagnosedFunction(DecoratedFunction):
    """A function under `diagnose_call`."""

    def __init__(
        self,
        function: Function,
        get_context: Function,
        format_argument: Function,
        format_message: Function | None,
        options: CallOptions,
    ) -> None:
        attributes = _recording.rule_attributes(options.rule, options.level)
        if format_message is None:
            attributes[schema.MESSAGE] = label(formatter.display_name(function))
        callsite = Callsite.of(function, schema.KIND_CALL, attributes=attributes)
        super().__init__(function, callsite, get_context, format_argument, format_message)
        self.options = options
        if not self._has_custom_format:
            self.format_value = _deferred.format_or_defer
        # The callsite says all that there is to say of such a diagnostic, as long as nobody changes it.
        self._is_plain = format_message is None and options.modifier is None and attributes[schema.LEVEL] != "error"
        self._definition: Location | None = None  # It is looked up at the first call, because that reads the source.

    def begin(self, args: Args, kwargs: Kwargs) -> DiagnosedCall | None:
        """Starts to record one call. Returns None if the call is to run unrecorded."""
        context = self.current_context()
        if context is None:
            return None
        try:
            diagnostic = self._new_diagnostic(context, self.format_message(args, kwargs))
            return DiagnosedCall(self, context, diagnostic, args, kwargs)
        except Exception:
            log_internal_error(f"making the diagnostic of {self.name}")
            return None

    def is_untouched(self, diagnostic: Any) -> bool:
        """Whether a diagnostic is still as this decorator made it, in all that its span shows."""
        return (
            self._is_plain
            and type(diagnostic) is Diagnostic
            and diagnostic.level is self.options.level
            and diagnostic.rule is self.options.rule
            and diagnostic.message is self.name
            and diagnostic.additional_message is None
            and not diagnostic.tags
        )

    def _new_diagnostic(self, context: Any, message: Any) -> Any:
        """A diagnostic whose first location is the function's definition."""
        cls = self.options.diagnostic_type
        if cls is Diagnostic and not isinstance(context, DiagnosticContext):
            # The context is one of torch's, which refuses diagnostics of our class.
            cls = getattr(context, "diagnostic_type", cls)
        diagnostic = cls(self.options.rule, _level_for(cls, self.options.level), message)
        if self._definition is None:
            self._definition = utils.function_location(self.function)
        # Each diagnostic gets a copy, which a modifier is free to change.
        definition = self._definition
        location = Location(definition.uri, definition.line, definition.message, snippet=definition.snippet)
        diagnostic.locations.insert(0, location)
        if diagnostic.stacks:
            # The class recorded a stack in its constructor. Put the function in place of our frames at the top.
            stack = diagnostic.stacks[0]
            callers = stack.frames[1:]
            while callers and is_ours(callers[0].location.uri or ""):
                del callers[0]
            stack.frames[:] = [StackFrame(location), *callers]
        return diagnostic


def _level_for(diagnostic_type: type, level: Any) -> Any:
    """The level as a member of torch's own enum if the diagnostic's class is torch's, and otherwise unchanged."""
    if not issubclass(diagnostic_type, Diagnostic):
        for base in diagnostic_type.__mro__:
            if base.__module__.startswith("torch.onnx.") and hasattr(sys.modules[base.__module__], "infra"):
                return sys.modules[base.__module__].infra.Level[level.name]
    return level


class DiagnosedCall:
    """One running call of a `DiagnosedFunction`, during which its diagnostic is in flight and its span is open.

    The function's wrapper uses it as a `RecordedCall`.
    """

    _span: Span | None = None

    # The diagnostic is kept in flight by one of these: a frame that we pushed, or the context's own `with` block.
    _frame: Frame[Diagnostic] | None = None
    _context_block: AbstractContextManager[Any] | None = None

    # A generator's diagnostics are not in flight while it is suspended. These mark the two ends of its frames.
    _callers_top: Frame[Diagnostic] | None = None
    _generators_top: Frame[Diagnostic] | None = None

    def __init__(self, decorated: DiagnosedFunction, context: Any, diagnostic: Any, args: Args, kwargs: Kwargs) -> None:
        self._decorated = decorated
        self._context = context
        self._diagnostic = diagnostic
        self._args = args
        self._kwargs = kwargs
        self._texts = texts = decorated.format_arguments(args, kwargs)
        self._callers_top = _in_flight.innermost()
        # This entry keeps the context's `add_inflight_diagnostic` from opening a second span for the diagnostic.
        _recording.span_by_diagnostic[id(diagnostic)] = None
        try:
            self._put_in_flight()
        except BaseException:
            del _recording.span_by_diagnostic[id(diagnostic)]
            raise
        try:
            current = get_current_span()
            recorder = recorder_below(current)
            if recorder is not None:
                message = diagnostic.message
                arguments, attributes = decorated.capture_call(recorder.capture, args, kwargs, texts, message)
                self._span = recorder.start(current, decorated.callsite, arguments, attributes)
                self._span.call_arguments = args, kwargs
                _recording.span_by_diagnostic[id(diagnostic)] = self._span
        except Exception:
            log_internal_error("starting a span")

    def returned(self, result: Any) -> None:
        decorated = self._decorated
        outcome: _markdown.Outcome = ()
        captured_result = None
        is_reported = True
        try:
            text = decorated.format_value(result)
            outcome = (_markdown.RESULT_LABEL, text)
            if self._span is not None:
                captured_result = decorated.capture_result(self._span.recorder.capture, result, text)
            criterion = decorated.options.report_criterion
            if criterion is not None:
                arguments = (decorated.function, self._args, self._kwargs, result)
                is_reported = bool(decorated.run_callback("report_criterion", criterion, True, *arguments))
        except Exception:
            log_internal_error(f"describing the result of {decorated.name}")
        finally:
            self._end(outcome, result, captured_result, is_reported)

    def raised(self, error: BaseException) -> None:
        outcome: _markdown.Outcome = ()
        try:
            if self._span is not None:
                self._span.record_leaving(error)
            if isinstance(error, Exception):
                self._diagnostic.level = _level_for(type(self._diagnostic), self._decorated.options.exception_level)
                outcome = (_markdown.exception(error),)
        except Exception:
            log_internal_error(f"describing the exception of {self._decorated.name}")
        finally:
            self._end(outcome, result=None, captured_result=None, is_reported=True)

    def suspend(self) -> None:
        self._generators_top = _in_flight.variable.get()
        if isinstance(self._context, DiagnosticContext):
            _in_flight.suspend(self._generators_top, self._callers_top)
        else:
            self._decorated.run_callback("context", self._context.pop_inflight_diagnostic, None)
        if self._span is not None:
            self._span.suspend()

    def resume(self, arguments: CallArguments) -> None:
        if isinstance(self._context, DiagnosticContext):
            self._callers_top = _in_flight.resume(self._generators_top, self._callers_top)
        else:
            self._decorated.run_callback("context", self._context.push_inflight_diagnostic, None, self._diagnostic)
        if self._span is not None:
            self._span.resume(arguments)

    def _end(self, outcome: _markdown.Outcome, result: Any, captured_result: Scalar | None, is_reported: bool) -> None:
        """Stores the diagnostic in its context if it is to be reported, and ends the span in any case."""
        decorated = self._decorated
        diagnostic = self._diagnostic
        generated_text = ""
        # Another kind of context may change a diagnostic when it stores it.
        is_untouched = is_reported and type(self._context) is DiagnosticContext and decorated.is_untouched(diagnostic)
        try:
            if is_untouched and _deferred.ArrayText in map(type, (*outcome, *self._texts.values())):
                _deferred.defer_message(diagnostic, partial(_markdown.call, decorated.name, self._texts, outcome))
            elif is_reported:
                generated_text = _markdown.call(decorated.name, self._texts, outcome)
                diagnostic.with_additional_message(generated_text)
            if is_reported:
                if decorated.options.modifier is not None:
                    arguments = (diagnostic, decorated.function, self._args, self._kwargs, result)
                    decorated.run_callback("diagnostic_modifier", decorated.options.modifier, None, *arguments)
                self._context.add_diagnostic(diagnostic)
        except Exception:
            log_internal_error(f"storing the diagnostic of {decorated.name}")
        finally:
            self._take_out_of_flight()
            if self._span is not None:
                if not is_untouched:
                    _recording.record_outcome(
                        self._span, diagnostic, generated_text=generated_text, is_reported=is_reported
                    )
                self._span.finish(captured_result)

    def _put_in_flight(self) -> None:
        if type(self._context).add_inflight_diagnostic is DiagnosticContext.add_inflight_diagnostic:
            # The method is ours, and would do no more than this at the cost of two generators.
            self._frame = _in_flight.push(self._context, self._diagnostic)
        else:
            self._context_block = self._context.add_inflight_diagnostic(self._diagnostic)
            self._context_block.__enter__()

    def _take_out_of_flight(self) -> None:
        if self._frame is not None:
            _in_flight.pop(self._frame)
        elif self._context_block is not None:
            no_exception = (None, None, None)
            self._decorated.run_callback("context", self._context_block.__exit__, None, *no_exception)
        _recording.span_by_diagnostic.pop(id(self._diagnostic), None)
