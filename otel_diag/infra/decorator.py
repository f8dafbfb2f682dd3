"""`diagnose_call`, which gives spans, and `diagnose_step`, which gives events."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .._hooks import wrappers as _wrappers
from . import _calls, _markdown, formatter, utils
from ._model import Level, Rule
from .engine import Diagnostic, DiagnosticContext

_F = TypeVar("_F", bound="Callable[..., Any] | property | classmethod[Any, Any, Any]")
# Diagnostics are collected whether tracing is on or off.
_decorate = functools.partial(_wrappers.decorate, switch=_wrappers.ALWAYS_ON)

MessageFormatterType = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], str]
ModifierCallableType = Callable[[Diagnostic, Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], None]


def format_message_in_text(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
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


def _always(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], return_values: Any) -> bool:
    return True


def _unless(default: object, callback: Callable[..., Any]) -> Callable[..., Any] | None:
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
    report_criterion: Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any], Any], bool] = _always,
) -> Callable[[_F], _F]:
    """Adds a diagnostic for each call to the context that `get_context` then gives, and records the call as a span."""
    message = _unless(format_message_in_text, diagnostic_message_formatter)
    options = _calls.CallOptions(
        rule,
        level,
        exception_report_level,
        diagnostic_type,
        _unless(modify_diagnostic, diagnostic_modifier),
        _unless(_always, report_criterion),
    )
    return lambda target: _decorate(
        target, lambda fn: _calls.DiagnosedFunction(fn, get_context, format_argument, message, options).begin
    )


def diagnose_step(
    get_context: Callable[[], DiagnosticContext | None],
    rule: Rule | None = None,
    message_formatter: MessageFormatterType = format_message_in_text,
    format_argument: Callable[[Any], str] = formatter.format_argument,
) -> Callable[[_F], _F]:
    """Adds each call as a step to the newest diagnostic in flight, or the newest with `rule`, and as an event."""
    message = _unless(format_message_in_text, message_formatter)
    return lambda target: _decorate(
        target, lambda fn: _calls.SteppedFunction(fn, get_context, format_argument, message, rule).begin
    )
