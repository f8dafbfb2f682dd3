"""Notes in the program each conversion that `run --fix` may have to repeat."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._base.forking import is_own_fork
from .._settings import handover
from .._source.locations import owner_of
from .original import Original, Place
from .replay import Stage

# Each job keeps its model alive.
_MAX_JOBS = 16
_MAX_RUNS = 8

_numbers = itertools.count()
_calls: Counter[tuple[str, str]] = Counter()


@dataclass(eq=False)
class Job:
    """One converter's calls on one model. That is the `original`, or else the ONNX model that the `parent` gives."""

    converter: Any
    stages: Sequence[Stage]
    form: str
    original: Original | None = None
    parent: Job | None = None
    details: dict[str, Any] = field(default_factory=dict)  # Those of `source_for`.
    places: list[Place] = field(default_factory=list)  # One for each stage.
    number: int = field(default_factory=lambda: next(_numbers))
    precision: str = ""  # That of its verdict, once it has one.
    has_verdict: bool = False
    has_bad_verdict: bool = False
    has_raised: bool = False
    is_running: bool = False
    failures: list[str] = field(default_factory=list)
    runs: list[Any] = field(default_factory=list)  # The inputs of the program's runs, as named arrays.
    seconds_spent: float = 0.0
    on_change: Callable[[], None] = lambda: None  # To be called once the job has failed, begun or ended.

    @property
    def chain(self) -> list[Job]:
        return [*(self.parent.chain if self.parent else ()), self]

    @property
    def has_failed(self) -> bool:
        return self.has_raised or self.has_bad_verdict

    def add_run(self, inputs: Any) -> None:
        self.runs = [*self.runs[: _MAX_RUNS - 1], inputs]


known: list[Job] = []
is_inside_a_step: ContextVar[bool] = ContextVar("otel_diag.is_inside_a_step", default=False)
# The integrations add the functions that know which job has made an ONNX model.
finders_of_parents: list[Callable[[object], Job | None]] = []


def is_fixing() -> bool:
    """`fix.py` runs one script, and so cannot reach a pool's workers."""
    if handover.FIX_VARIABLE not in os.environ or is_own_fork() or is_inside_a_step.get():
        return False
    process = sys.modules.get("multiprocessing.process")
    return process is None or process.parent_process() is None


def add(job: Job, continued: Job | None = None) -> Job:
    """`continued` has the earlier stages of the same conversion, and stays only if it has a result of its own."""
    if continued in known and not (continued.has_verdict or continued.has_failed):
        known.remove(continued)
    known.append(job)
    if len(known) > _MAX_JOBS:
        needed = {parent for each in known for parent in each.chain[:-1]}
        oldest = min(
            (each for each in known[:-1] if each not in needed), key=lambda each: each.has_failed, default=None
        )
        if oldest is not None:
            known.remove(oldest)
            oldest.original, oldest.runs = None, []
    return job


def parent_of(model: object) -> Job | None:
    return next(filter(None, (find(model) for find in finders_of_parents)), None)


def place_of_call(function: str) -> Place:
    """Counts the call that the program is making now."""
    frames = ((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(None))
    line = next((linecache.getline(*each).strip() for each in frames if owner_of(each[0]) != "tool"), "")
    _calls[function, line] += 1
    return Place(function, line, _calls[function, line])
