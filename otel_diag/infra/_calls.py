"""What happens around one call of a function under `diagnose_call` or `diagnose_step`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .. import _schema as schema
from .._context_stacks import Frame
from .._guard import log_internal_error, log_warning_once, reraise_signal_exception
from .._hooks.signatures import signature_of
from .._record.callsite import Callsite
from .._record.context import get_current_span
from .._tracing.api import innermost_open_span, recorder_below
from .._values import Attributes, Scalar
from .._values.printing import printed
from .._values.stacks import is_ours
from .._values.summary import placeholder
from .._values.text import label
from . import _markdown, _tracing, formatter, utils
from ._model import Location, StackFrame
from .engine import Diagnostic, DiagnosticContext, _in_flight

if TYPE_CHECKING:
    from .._record.span import Span
    from .._record.steps import RunningStep
    from .._values.capture import Capture

Function = Callable[..., Any]
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class _Decorated:
    """What both decorators know about their function."""

    def __init__(
        self, function: Function, site: Callsite, get_context: Function, show: Function, message: Function | None
    ) -> None:
        self.function, self.site, self.name = function, site, formatter.display_name(function)
        self._get_context, self._show, self._message = get_context, show, message
        self._signature = signature_of(function)
        self._shows_in_trace = show is not formatter.format_argument

    def callback(self, role: str, callback: Function, otherwise: Any, *args: Any) -> Any:
        try:
            return callback(*args)
        except Exception:
            reraise_signal_exception()
            log_warning_once(f"the {role} of {self.name} raised; the call goes on", traceback=True)
            return otherwise

    def context(self) -> Any:
        return self.callback("get_context", self._get_context, None)

    def message(self, args: Arguments, kwargs: Keywords) -> Any:
        if self._message is None:
            return self.name
        return self.callback("message formatter", self._message, self.name, self.function, args, kwargs)

    def text(self, value: Any) -> Any:
        shown = self.callback("format_argument", self._show, _FAILED, value)
        return placeholder(value) if shown is _FAILED else shown

    def texts(self, args: Arguments, kwargs: Keywords) -> dict[str, Any]:
        named: Any = self.site.named_arguments(args, kwargs)
        if self._signature and (kwargs or len(args) > len(self.site.positional_names)):
            try:
                named = self._signature.bind(*args, **kwargs).arguments.items()
            except TypeError:
                pass  # The function is about to raise its own.
        return {name: self.text(value) for name, value in named}

    def captured(
        self, capture: Capture, args: Arguments, kwargs: Keywords, texts: dict[str, Any], message: Any
    ) -> tuple[Sequence[Scalar | None], Attributes | None]:
        values: Sequence[Scalar | None] = []
        attributes: Attributes | None
        if self._shows_in_trace and capture.mode == "values":
            attributes = self.site.argument_attributes(capture, texts.items(), capture.message)
        else:
            values, attributes = self.site.capture_arguments(capture, args, kwargs)
        if self._message is not None:
            attributes = (attributes or {}) | {schema.MESSAGE: capture.message(message)}
        return values, attributes

    def captured_result(self, capture: Capture, result: Any, text: Any) -> Scalar | None:
        return capture.message(text) if self._shows_in_trace and capture.mode == "values" else capture.argument(result)


_FAILED = object()


@dataclass
class CallOptions:
    rule: Any
    level: Any
    exception_level: Any
    diagnostic_type: Any
    modifier: Function | None
    criterion: Function | None


class DiagnosedFunction(_Decorated):
    def __init__(
        self, function: Function, get_context: Function, show: Function, message: Function | None, options: CallOptions
    ) -> None:
        static = _tracing.rule_attributes(options.rule, options.level)
        if message is None:
            static[schema.MESSAGE] = label(formatter.display_name(function))
        super().__init__(
            function, Callsite.of(function, schema.KIND_CALL, attributes=static), get_context, show, message
        )
        self.options = options
        self._where: Location | None = None

    def begin(self, args: Arguments, kwargs: Keywords) -> DiagnosedCall | None:
        context = self.context()
        if context is None:
            return None
        try:
            diagnostic = self._diagnostic(context, self.message(args, kwargs))
            return DiagnosedCall(self, context, diagnostic, args, kwargs)
        except Exception:
            log_internal_error(f"making the diagnostic of {self.name}")
            return None

    def _diagnostic(self, context: Any, message: Any) -> Any:
        cls = self.options.diagnostic_type
        if cls is Diagnostic and not isinstance(context, DiagnosticContext):
            cls = getattr(context, "diagnostic_type", cls)  # A context of torch's takes only its own.
        diagnostic = cls(self.options.rule, level_for(cls, self.options.level), message)
        where = self._where = self._where or utils.function_location(self.function)
        location = Location(where.uri, where.line, where.message, snippet=where.snippet)
        diagnostic.locations.insert(0, location)
        for stack in diagnostic.stacks[:1]:
            callers = stack.frames[1:]
            while callers and is_ours(callers[0].location.uri or ""):
                del callers[0]
            stack.frames[:] = [StackFrame(location), *callers]
        return diagnostic


def level_for(diagnostic_type: type, level: Any) -> Any:
    """The level as a member of the enum that this kind of diagnostic compares with."""
    if not issubclass(diagnostic_type, Diagnostic):
        for base in diagnostic_type.__mro__:
            if base.__module__.startswith("torch.onnx.") and hasattr(sys.modules[base.__module__], "infra"):
                return sys.modules[base.__module__].infra.Level[level.name]
    return level


class DiagnosedCall:
    _span: Span | None = None
    _frame: Frame[Diagnostic] | None = None
    _holder: AbstractContextManager[Any] | None = None
    _outside: Frame[Diagnostic] | None = None
    _inside: Frame[Diagnostic] | None = None

    def __init__(
        self, site: DiagnosedFunction, context: Any, diagnostic: Any, args: Arguments, kwargs: Keywords
    ) -> None:
        self._of, self._context, self._diagnostic, self._args, self._kwargs = site, context, diagnostic, args, kwargs
        texts = site.texts(args, kwargs)
        self._signature = _markdown.signature(site.name, texts)
        self._outside = _in_flight.innermost()
        _tracing.in_flight[id(diagnostic)] = None
        try:
            self._hold()
        except BaseException:
            del _tracing.in_flight[id(diagnostic)]
            raise
        try:
            current = get_current_span()
            if (recorder := recorder_below(current)) is not None:
                values, attributes = site.captured(recorder.capture, args, kwargs, texts, diagnostic.message)
                span = self._span = _tracing.in_flight[id(diagnostic)] = recorder.start(
                    current, site.site, values, attributes
                )
                span.call_arguments = args, kwargs
        except Exception:
            log_internal_error("starting a span")

    def _hold(self) -> None:
        if type(self._context).add_inflight_diagnostic is DiagnosticContext.add_inflight_diagnostic:
            self._frame = _in_flight.push(self._context, self._diagnostic)
        else:
            self._holder = self._context.add_inflight_diagnostic(self._diagnostic)
            self._holder.__enter__()

    def returned(self, result: Any) -> None:
        site, shown, reported, outcome = self._of, None, True, ""
        try:
            text = site.text(result)
            outcome = _markdown.result(text)
            if self._span is not None:
                shown = site.captured_result(self._span.recorder.capture, result, text)
            if site.options.criterion is not None:
                called = site.function, self._args, self._kwargs, result
                reported = bool(site.callback("report_criterion", site.options.criterion, True, *called))
        except Exception:
            log_internal_error(f"describing the result of {site.name}")
        finally:
            self._end(outcome, result, shown, reported)

    def raised(self, error: BaseException) -> None:
        outcome = ""
        try:
            if self._span is not None:
                self._span.record_leaving(error)
            if isinstance(error, Exception):
                self._diagnostic.level = level_for(type(self._diagnostic), self._of.options.exception_level)
                outcome = _markdown.exception(error)
        except Exception:
            log_internal_error(f"describing the exception of {self._of.name}")
        finally:
            self._end(outcome, None, None, True)

    def _end(self, outcome: str, result: Any, shown: Scalar | None, reported: bool) -> None:
        site, diagnostic = self._of, self._diagnostic
        generated = f"{self._signature}\n{outcome}".strip()
        try:
            if reported:
                diagnostic.with_additional_message(generated)
                if site.options.modifier is not None:
                    called = diagnostic, site.function, self._args, self._kwargs, result
                    site.callback("diagnostic_modifier", site.options.modifier, None, *called)
                self._context.add_diagnostic(diagnostic)
        except Exception:
            log_internal_error(f"storing the diagnostic of {site.name}")
        finally:
            self._release()
            if self._span is not None:
                _tracing.conclude(self._span, diagnostic, generated=generated, reported=reported)
                self._span.finish(shown)

    def _release(self) -> None:
        if self._frame is not None:
            _in_flight.pop(self._frame)
        elif self._holder is not None:
            self._of.callback("context", self._holder.__exit__, None, None, None, None)
        _tracing.in_flight.pop(id(self._diagnostic), None)

    def suspend(self) -> None:
        self._inside = _in_flight.variable.get()
        if isinstance(self._context, DiagnosticContext):
            _in_flight.suspend(self._inside, self._outside)
        else:
            self._of.callback("context", self._context.pop_inflight_diagnostic, None)
        if self._span is not None:
            self._span.suspend()

    def resume(self) -> None:
        if isinstance(self._context, DiagnosticContext):
            self._outside = _in_flight.resume(self._inside, self._outside)
        else:
            self._of.callback("context", self._context.push_inflight_diagnostic, None, self._diagnostic)
        if self._span is not None:
            self._span.resume()


class SteppedFunction(_Decorated):
    def __init__(
        self, function: Function, get_context: Function, show: Function, message: Function | None, rule: Any
    ) -> None:
        super().__init__(function, Callsite.of(function, schema.KIND_STEP), get_context, show, message)
        self._rule = rule

    def begin(self, args: Arguments, kwargs: Keywords) -> SteppedCall | None:
        context = self.context()
        if context is None:
            return None
        try:
            diagnostic = context.inflight_diagnostic(rule=self._rule)
        except Exception as error:
            reraise_signal_exception()
            log_warning_once(f"the step {self.name} ran outside a diagnosed call ({printed(error)})")
            diagnostic = None
        try:
            state, message = self.texts(args, kwargs), self.message(args, kwargs)
            if diagnostic is not None:
                # torch's own method counts this frame and `callback` too.
                skip = 1 if isinstance(diagnostic, Diagnostic) else 3
                self.callback("diagnostic", diagnostic.record_python_call, None, self.function, state, message, skip)
            span, step = innermost_open_span(), None
            own = _tracing.in_flight.get(id(diagnostic))
            if own is not None and own.is_open and not (own.journal and own.journal.closed):
                span = own
            if span is not None:
                step = span.start_step(self.site, *self.captured(span.recorder.capture, args, kwargs, state, message))
            return SteppedCall(self, state, step)
        except Exception:
            log_internal_error("recording a step")
            return None


class SteppedCall:
    def __init__(self, site: SteppedFunction, state: dict[str, Any], step: RunningStep | None) -> None:
        self._of, self._state, self._step = site, state, step

    def returned(self, result: Any) -> None:
        try:
            text = self._state["return_values"] = self._of.text(result)
            if self._step is not None:
                self._step.finish(self._of.captured_result(self._step.span.recorder.capture, result, text))
        except Exception:
            log_internal_error("recording a step")

    def raised(self, error: BaseException) -> None:
        if self._step is not None:
            self._step.raised(error)

    def suspend(self) -> None:
        pass

    def resume(self) -> None:
        pass
