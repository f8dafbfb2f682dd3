"""OTEL_DIAG_INSTRUMENT: instruments modules and classes as the program imports them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from types import ModuleType

from .._guard import warn_once
from .._record.imports import when_imported
from . import instrument
from .members import Kind, members

_active: dict[str, list[Callable[[], None]]] = {}
_matched: set[str] = set()
_REPORTS = "_OTEL_DIAG_REPORTS"


def choose(patterns: Sequence[str]) -> None:
    for pattern in set(_active) - set(patterns):
        for undo in _active.pop(pattern):
            undo()
    for pattern in patterns:
        if pattern not in _active:
            _active[pattern] = []
            _watch(pattern)


def _watch(pattern: str) -> None:
    module_pattern, _, class_pattern = pattern.partition(":")

    def matches(name: str) -> bool:
        return name.partition(".")[0] != "otel_diag" and fnmatchcase(name, module_pattern)

    def apply(module: ModuleType) -> None:
        classes = (
            each for each in members(module) if each.kind is Kind.CLASS and fnmatchcase(each.name, class_pattern)
        )
        # A class named in full may be one that the module only re-exports.
        own = [each.value for each in classes if each.name == class_pattern or not each.is_imported]
        for target in own if class_pattern else [module]:
            _active[pattern].append(instrument(target).undo)
            _note_match(pattern)

    _active[pattern].append(when_imported(apply, matches=matches))


def _note_match(pattern: str) -> None:
    if pattern not in _matched and (reports := os.environ.get(_REPORTS)):
        try:
            with open(os.path.join(reports, f"matched-{os.getpid()}"), "a") as file:
                print(pattern, file=file)
        except OSError:
            pass  # `run` has ended.
    _matched.add(pattern)


def unmatched_message(pattern: str) -> str:
    hint = " (a script's own functions need a decorator)" if pattern.startswith("__main__") else ""
    return f"OTEL_DIAG_INSTRUMENT: {pattern!r} matched no module or class that the program imported{hint}"


def warn_of_unmatched() -> None:
    """At exit, since a module may be imported at any time. Below `run`, that command speaks for all processes."""
    if _REPORTS not in os.environ:
        for pattern in sorted(set(_active) - _matched):
            warn_once(unmatched_message(pattern))
