"""Polygraphy: loaders, runners and comparisons as spans, and its log as events."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .._guard import log_internal_error
from .._hooks.wrappers import Function
from .._native import Handle, current, span
from .._tracing.api import ensure_process_span
from . import Integration

# Polygraphy's severities, from the top. A run that passes logs CRITICAL too, so no message decides a status.
_LEVELS = ((40, "error"), (30, "warning"), (20, "info"), (0, "debug"))
_CRITICAL = 50
_HOOK_FRAMES = 4


class _Polygraphy(Integration):
    supported = "polygraphy 0.53"


class Log(_Polygraphy):
    def install(self) -> None:
        self.wrap("polygraphy.logger.logger:Logger.log", _log)


def _log(log: Function, logger: Any, message: Any, severity: Any, *args: Any, **kwargs: Any) -> Any:
    level = "info" if severity >= _CRITICAL else next((name for least, name in _LEVELS if severity >= least), "debug")

    def record(text: Any) -> Any:
        ensure_process_span("polygraphy")
        current().log(level, text)
        return text

    # It names its caller by counting frames, and a hook adds some.
    if len(args) < 2:
        kwargs["stack_depth"] = kwargs.get("stack_depth", 2) + _HOOK_FRAMES
    if callable(message):  # Costly, so it is recorded only if Polygraphy calls it anyway.
        mode = args[0] if args else kwargs.get("mode")
        once = getattr(mode, "name", "") == "ONCE"  # Recognised by its hash, so it cannot be wrapped.
        return log(logger, message if once else lambda: record(message()), severity, *args, **kwargs)
    return log(logger, record(message), severity, *args, **kwargs)


class Backends(_Polygraphy):
    def install(self) -> None:
        self.wrap("polygraphy.backend.base:BaseLoader.__call__", _method(""))
        for name in ("activate", "infer", "deactivate"):
            self.wrap(f"polygraphy.backend.base:BaseRunner.{name}", _method(f".{name}"))


def _method(suffix: str) -> Function:
    def around(original: Function, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        ensure_process_span("polygraphy")
        # Named by class: a runner's own name holds the time.
        with span(type(instance).__name__ + suffix, kind="call") as handle:
            result = original(instance, *args, **kwargs)
            if suffix == ".infer":
                handle.set(inputs=args[0] if args else kwargs.get("feed_dict"), outputs=result)
            return result

    return around


class Comparisons(_Polygraphy):
    def install(self) -> None:
        for name, check in (("run", None), ("compare_accuracy", _mismatches), ("validate", _invalid)):
            self.wrap(f"polygraphy.comparator:Comparator.{name}", _comparison(f"Comparator.{name}", check))


def _comparison(name: str, check: Callable[[Handle, Any], None] | None) -> Function:
    def around(original: Function, /, *args: Any, **kwargs: Any) -> Any:
        ensure_process_span("polygraphy")
        with span(name, kind="call") as handle:
            result = original(*args, **kwargs)
            try:
                if handle and check:
                    check(handle, result)
            except Exception:
                log_internal_error(f"reading the result of {name}")
            return result

    return around


def _mismatches(handle: Handle, results: Any) -> None:
    """A mismatch raises nothing."""
    for output in dict.fromkeys(_mismatched_outputs([results] if hasattr(results, "items") else list(results))):
        with span("accuracy mismatch", kind="call", output=output) as mismatch:
            mismatch.fail(f"output {output} does not match", code="ACCURACY_MISMATCH")


def _mismatched_outputs(results: list[Any]) -> Iterator[str]:
    for result in results:
        averaged = getattr(result, "aggregation", None) == "average"
        for pair, iterations in result.items():
            for outputs in [result.average_results(pair)] if averaged else iterations:
                yield from (name for name, matches in outputs.items() if not matches)


def _invalid(handle: Handle, result: Any) -> None:
    if result is False:
        handle.fail("an output holds NaN or infinity", code="INVALID_OUTPUT")
