"""Notes in the program each conversion that `run --fix` may have to repeat."""

from __future__ import annotations

import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .._base.forking import is_own_fork
from .._settings import handover
from .onnx_model import path_of
from .original import Original
from .replay import Stage

# Each job keeps its model alive.
_MAX_JOBS = 16
_MAX_RUNS = 8

_numbers = itertools.count()


@dataclass(eq=False)
class Job:
    """One converter's calls on one model. That is the `original`, or else the ONNX model that the `parent` gives."""

    converter: Any
    stages: Sequence[Stage]
    form: str
    original: Original | None = None
    parent: Job | None = None
    details: dict[str, Any] = field(default_factory=dict)  # Those of `source_for`.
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


def keep_file(path: str) -> None:
    """Copies an original that the program is about to replace, or may soon remove."""
    for original in {job.original for job in known if job.original}:
        if (own := path_of(original.model)) and os.path.abspath(path) == own:
            folder = tempfile.mkdtemp(dir=os.environ[handover.FOLDER_VARIABLE])
            for name in os.listdir(os.path.dirname(own)):
                if name.startswith(os.path.basename(own)):  # The others have its external data.
                    shutil.copy(os.path.join(os.path.dirname(own), name), folder)
            original.model = os.path.join(folder, os.path.basename(own))
