"""The decorators `diagnose_call` and `diagnose_step`, with their default callbacks and Markdown helpers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._hooks import wrappers as _wrappers
from . import _calls, _markdown, _steps, formatter, utils
from ._model import Level, Rule
from .engine import Diagnostic, DiagnosticContext

_F = TypeVar("_F", bound="Callable[..., Any] | property | classmethod[Any, Any, Any]")
# These wrappers never step aside, because diagnostics are collected even while tracing is off.
_decorate = functools.partial(_wrappers.decorate, switch=_wrappers.ALWAYS_ON)

MessageFormatterType = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], str]
ModifierCallableType = Callable[[Diagnostic, Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], None]


def format_message_in_text(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """The default message formatter, which gives the function's name."""
    return formatter.display_name(fn)


def format_exception_in_markdown(exception: Exception) -> str:
    return _markdown.exception(exception)


def format_function_signature_in_markdown(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    format_argument: Callable[[Any], str] = formatter.format_argument,
) -> str:
    texts = {name: format_argument(value) for name, value in utils.function_state(fn, args, kwargs).items()}
    return _markdown.signature(formatter.display_name(fn), texts)


def format_return_values_in_markdown(
    return_values: Any, format_argument: Callable[[Any], str] = formatter.format_argument
) -> str:
    return _markdown.result(format_argument(return_values))


def modify_diagnostic(
    diag: Diagnostic, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], return_values: Any
) -> None:
    """The default modifier, which changes nothing."""


def _report_always(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], return_values: Any) -> bool:
    return True


def _if_custom(callback: Callable[..., Any], default: object) -> Callable[..., Any] | None:
    """The callback, or None if it is the default one, whose effect is known without calling it."""
    return None if callback is default else callback


def diagnose_call(
    get_context: Callable[[], DiagnosticContext | None],
    rule: Rule,
    level: Level = Level.NONE,
    exception_report_level: Level = Level.WARNING,
    diagnostic_type: type[Diagnostic] = Diagnostic,
    format_argument: Callable[[Any], str] = formatter.format_argument,
    diagnostic_message_formatter: MessageFormatterType = format_message_in_text,
    diagnostic_modifier: ModifierCallableType = modify_diagnostic,
    report_criterion: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], bool] = _report_always,
) -> Callable[[_F], _F]:
    """Records each call as a diagnostic and as a span.

    `get_context` is asked at each call for the context that gets the diagnostic. If it gives None, nothing is recorded.
    """
    format_message = _if_custom(diagnostic_message_formatter, default=format_message_in_text)
    options = _calls.CallOptions(
        rule=rule,
        level=level,
        exception_level=exception_report_level,
        diagnostic_type=diagnostic_type,
        modifier=_if_custom(diagnostic_modifier, default=modify_diagnostic),
        report_criterion=_if_custom(report_criterion, default=_report_always),
    )

    def begin_for(function: _wrappers.Function) -> _wrappers.BeginCall:
        return _calls.DiagnosedFunction(function, get_context, format_argument, format_message, options).begin

    return lambda target: _decorate(target, begin_for)


def diagnose_step(
    get_context: Callable[[], DiagnosticContext | None],
    rule: Rule | None = None,
    message_formatter: MessageFormatterType = format_message_in_text,
    format_argument: Callable[[Any], str] = formatter.format_argument,
) -> Callable[[_F], _F]:
    """Records each call as a step of a diagnostic, and as an event of that diagnostic's span.

    The diagnostic is the newest one in flight or, if `rule` is given, the newest one with that rule.
    """
    format_message = _if_custom(message_formatter, default=format_message_in_text)

    def begin_for(function: _wrappers.Function) -> _wrappers.BeginCall:
        return _steps.SteppedFunction(function, get_context, format_argument, format_message, rule).begin

    return lambda target: _decorate(target, begin_for)
