"""OTEL_DIAG_INSTRUMENT: instruments modules and classes as the program imports them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from types import ModuleType

from .._guard import log_warning_once
from .._hooks.imports import when_imported
from .._settings import handover
from . import apply, withdraw
from .members import Kind, members, select

_active: dict[str, Callable[[], None]] = {}
_matched: set[str] = set()


def choose(patterns: Sequence[str]) -> None:
    for pattern in set(_active) - set(patterns):
        _active.pop(pattern)()
        withdraw(pattern)
    for pattern in patterns:
        if pattern not in _active:
            _active[pattern] = _watch(pattern)


def _watch(pattern: str) -> Callable[[], None]:
    module_pattern, _, class_pattern = pattern.partition(":")

    def matches(name: str) -> bool:
        return name.partition(".")[0] != "otel_diag" and fnmatchcase(name, module_pattern)

    def instrument(module: ModuleType) -> None:
        classes = (
            each for each in members(module) if each.kind is Kind.CLASS and fnmatchcase(each.name, class_pattern)
        )
        # A class named in full may be one that the module only re-exports.
        own = [each.value for each in classes if each.name == class_pattern or not each.is_imported]
        for target in own if class_pattern else [module]:
            handle = apply(target, select(target, None, []), pattern)
            # Below `run` the script is still empty here, and is not seen again.
            if pattern not in _matched and (handle.wrapped or module.__name__ != "__main__"):
                _matched.add(pattern)
                handover.report(handover.MATCHED, pattern)

    return when_imported(instrument, matches=matches)


def unmatched_message(pattern: str) -> str:
    hint = ""
    if pattern.startswith("__main__"):
        hint = " (a script's own functions need a decorator)"
    elif re.fullmatch(r"[\w.]+\.[A-Z]\w*", pattern):
        hint = f" (a class is written {':'.join(pattern.rsplit('.', 1))})"
    return f"OTEL_DIAG_INSTRUMENT: {pattern!r} matched no module or class that the program imported{hint}"


def warn_of_unmatched() -> None:
    """At exit, since a module may be imported at any time. Below `run`, that command speaks for all processes."""
    if handover.FOLDER_VARIABLE not in os.environ:
        for pattern in sorted(set(_active) - _matched):
            log_warning_once(unmatched_message(pattern))
