"""Traces Polygraphy. Its loaders, runners and comparisons become spans, and its log messages become events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .. import Integration, toolkit
from ..toolkit import Function, ToolSpan

# Our level for each of Polygraphy's severities and those above it. Anything below the last is "debug".
# Polygraphy logs at 50, its CRITICAL, in runs that pass too. So that counts as "info", and no message fails a span.
_LEVEL_BY_SEVERITY = {50: "info", 40: "error", 30: "warning", 20: "info"}

# Polygraphy finds the caller of a log method by counting frames. A hook puts four more in between: the patch, its
# guard, `_log` and the call of the original.
_DEFAULT_STACK_DEPTH = 2
_HOOK_FRAMES = 4


class PolygraphyLoggerHooks(Integration):
    """Records each log message as an event."""

    def install(self) -> None:
        self.wrap("polygraphy.logger.logger:Logger.log", _log)


def _level_of(severity: Any) -> str:
    for least_severity, level in _LEVEL_BY_SEVERITY.items():
        if severity >= least_severity:
            return level
    return "debug"


def _log(log: Function, logger: Any, message: Any, severity: Any, *args: Any, **kwargs: Any) -> Any:
    """The hook on `Logger.log`, whose further parameters begin with `mode` and `stack_depth`."""
    level = _level_of(severity)

    def record(text: Any) -> Any:
        toolkit.process_span("polygraphy")
        toolkit.current_span().log(level, text)
        return text

    has_positional_stack_depth = len(args) >= 2
    if not has_positional_stack_depth:
        kwargs["stack_depth"] = kwargs.get("stack_depth", _DEFAULT_STACK_DEPTH) + _HOOK_FRAMES
    if not callable(message):
        return log(logger, record(message), severity, *args, **kwargs)
    mode = args[0] if args else kwargs.get("mode")
    if getattr(mode, "name", "") == "ONCE":
        # Polygraphy recognises a repeated message by its hash, so this one cannot be wrapped.
        return log(logger, message, severity, *args, **kwargs)
    # A message is a function when it is costly to make, so it is recorded only if Polygraphy calls it anyway.
    return log(logger, lambda: record(message()), severity, *args, **kwargs)


class BackendHooks(Integration):
    """Records each call of a loader, and each activation, inference and deactivation of a runner, as a span."""

    def install(self) -> None:
        self.wrap("polygraphy.backend.base:BaseLoader.__call__", _method_hook(""))
        for name in ("activate", "infer", "deactivate"):
            self.wrap(f"polygraphy.backend.base:BaseRunner.{name}", _method_hook(f".{name}"))


def _method_hook(suffix: str) -> Function:
    def around(original: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        toolkit.process_span("polygraphy")
        # The span is named after the class, because a runner's own name holds the time and differs in each run.
        with toolkit.tool_span(type(instance).__name__ + suffix, "call") as handle:
            result = original(instance, *args, **kwargs)
            if suffix == ".infer":
                handle.set(inputs=args[0] if args else kwargs.get("feed_dict"), outputs=result)
            return result

    return around


class ComparatorHooks(Integration):
    """Records each run, comparison and validation as a span. These return a bad outcome, so their results are read."""

    def install(self) -> None:
        for name, check in (("run", None), ("compare_accuracy", _check_accuracy), ("validate", _check_validity)):
            self.wrap(f"polygraphy.comparator:Comparator.{name}", _comparator_hook(f"Comparator.{name}", check))


def _comparator_hook(name: str, check: Callable[[ToolSpan, Any], None] | None) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        toolkit.process_span("polygraphy")
        with toolkit.tool_span(name, "call") as handle:
            result = original(*args, **kwargs)
            if handle and check:
                with toolkit.logging_own_errors(f"reading the result of {name}"):
                    check(handle, result)
            return result

    return around


def _check_accuracy(handle: ToolSpan, returned: Any) -> None:
    """Records a failed span for each output that does not match. `returned` is one result or a list of them."""
    results = [returned] if hasattr(returned, "items") else list(returned)
    for output in dict.fromkeys(_mismatched_outputs(results)):
        with toolkit.tool_span("accuracy mismatch", "call", output=output) as mismatch:
            mismatch.fail(f"output {output} does not match", code="ACCURACY_MISMATCH")


def _mismatched_outputs(results: list[Any]) -> Iterator[str]:
    for result in results:
        is_averaged = getattr(result, "aggregation", None) == "average"
        for runner_pair, iterations in result.items():
            comparisons = [result.average_results(runner_pair)] if is_averaged else iterations
            for outputs in comparisons:
                yield from (name for name, matches in outputs.items() if not matches)


def _check_validity(handle: ToolSpan, result: Any) -> None:
    if result is False:
        handle.fail("an output holds NaN or infinity", code="INVALID_OUTPUT")
