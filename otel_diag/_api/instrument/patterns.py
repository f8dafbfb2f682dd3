"""Instruments the modules and classes that OTEL_DIAG_INSTRUMENT names, as the program imports them.

A pattern is a glob for module names, and may go on with a colon and a glob for class names.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from types import ModuleType

from ..._base.guard import log_warning_once
from ..._hooks.imports import when_imported
from ..._settings import handover
from . import apply, withdraw
from .members import MemberKind, Target, members, select

# For each pattern in use, the function that stops watching for its modules.
_stop_by_pattern: dict[str, Callable[[], None]] = {}
_matched_patterns: set[str] = set()

# This matches `package.Class`, which a user may write where `package:Class` is needed.
_CLASS_AFTER_DOT = re.compile(r"[\w.]+\.[A-Z]\w*")


def choose(patterns: Sequence[str]) -> None:
    """Puts these patterns in use, and undoes the work of any others."""
    for pattern in set(_stop_by_pattern) - set(patterns):
        stop_watching = _stop_by_pattern.pop(pattern)
        stop_watching()
        withdraw(pattern)
    for pattern in patterns:
        if pattern not in _stop_by_pattern:
            _stop_by_pattern[pattern] = _watch(pattern)


def _watch(pattern: str) -> Callable[[], None]:
    """Instruments what the pattern matches, now and at later imports. Returns a function that stops the watching."""
    module_pattern, _, class_pattern = pattern.partition(":")

    def matches(name: str) -> bool:
        return name.partition(".")[0] != "otel_diag" and fnmatchcase(name, module_pattern)

    def instrument(module: ModuleType) -> None:
        targets = _matching_classes(module, class_pattern) if class_pattern else [module]
        for target in targets:
            handle = apply(target, select(target, include=None, exclude=[]), pattern)
            # Below `run`, the script has not yet defined anything when we see it, and we never see it again.
            is_empty_script = module.__name__ == "__main__" and not handle.wrapped
            if pattern not in _matched_patterns and not is_empty_script:
                _matched_patterns.add(pattern)
                handover.report(handover.MATCHED, pattern)

    return when_imported(instrument, matches=matches)


def _matching_classes(module: ModuleType, class_pattern: str) -> list[Target]:
    """The module's own classes that match. A class that it only imports counts if the pattern is its exact name."""
    classes = []
    for member in members(module):
        is_match = member.kind is MemberKind.CLASS and fnmatchcase(member.name, class_pattern)
        if is_match and (member.name == class_pattern or not member.is_imported):
            classes.append(member.value)
    return classes


def unmatched_message(pattern: str) -> str:
    hint = ""
    if pattern.startswith("__main__"):
        hint = " (a script's own functions need a decorator)"
    elif _CLASS_AFTER_DOT.fullmatch(pattern):
        module, _, cls = pattern.rpartition(".")
        hint = f" (a class is written {module}:{cls})"
    return f"OTEL_DIAG_INSTRUMENT: {pattern!r} matched no module or class that the program imported{hint}"


def warn_of_unmatched() -> None:
    """Warns of each pattern that matched nothing. This runs at exit, because a module may be imported at any time."""
    if handover.FOLDER_VARIABLE in os.environ:
        return  # `otel-diag run` gives this warning itself, since it knows what matched in the other processes.
    for pattern in sorted(set(_stop_by_pattern) - _matched_patterns):
        log_warning_once(unmatched_message(pattern))
