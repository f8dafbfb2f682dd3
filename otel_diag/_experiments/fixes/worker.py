"""Answers the questions of the search for a fix, in a helper that has the program's models."""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ..._codec import from_json, replace, to_json
from ..._conversion.original import Place
from ..._conversion.replay import Replay
from ..._conversion.sources.source import NoGraph, Source
from ..._platform import system
from ..._source.locations import owner_of
from ..._source.signature import signature_of
from ..._source.tracebacks import entries_of, with_causes
from ..._tracing.state import tracing
from ..trials.messages import Reply, Request
from ..trials.worker import Worker
from .messages import JobFacts, Program, Question, Trial
from .remedy import Fault, Remedy

# The program imports this file too, and must not get NumPy from it.
if TYPE_CHECKING:
    from ..._conversion.jobs import Job
    from .pipeline import Pipeline

_MAX_MESSAGE_LENGTH = 300


class FixWorker(Worker):
    """It keeps only caches between questions, so that a new worker can take over at any time."""

    def __init__(self, jobs: list[Job]) -> None:
        super().__init__(Replay(jobs[-1].converter, Source(), [], []), None)
        self._jobs = {each.number: each for each in jobs}
        self._pipelines: dict[int, Pipeline] = {}

    def _load_in_own_folder(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        for converter in {type(each.converter): each.converter for each in self._jobs.values()}.values():
            if type(converter) is not type(self._replay.converter):
                converter.after_fork()

    def answer_here(self, request: Request, note_start: Callable[[], None]) -> Reply:
        question = from_json(request.subject.encode(), type=Question)
        if request.action == "program":
            return Reply(text=to_json(self._program()).decode())
        from .pipeline import Pipeline

        job = self._jobs[question.job]
        root = job.chain[0]
        if root.number not in self._pipelines:
            self._pipelines[root.number] = Pipeline(root, dict(tracing.ensure_config().settings.tolerance))
        pipeline = self._pipelines[root.number]
        if request.action == "sites":
            calls = [] if pipeline.is_onnx else pipeline.calls(question.remedies)
            return Reply(text=to_json(list(dict.fromkeys(each.site for each in calls))).decode())
        if request.action == "remedies":
            return Reply(text=to_json(list(self._remedies(pipeline, job, question))).decode())
        trial = self._trial(pipeline, job, question, note_start)
        gc.collect()
        trial.memory = memory.now if (memory := system.memory()) else 0
        return Reply(text=to_json(trial).decode())

    def _program(self) -> Program:
        jobs = [
            JobFacts(
                each.number,
                each.chain[0].number,
                each.has_failed,
                each.has_bad_verdict,
                each.is_running,
                each.precision,
                [*filter(None, [_place_of_capture(each.chain[0])]), *(at for link in each.chain for at in link.places)],
                _capturing_function(each.chain[0]),
                each.failures,
                each.seconds_spent,
            )
            for each in self._jobs.values()
        ]
        python, arguments = _parts_of_command(system.own_command())
        return Program(jobs, list(map(self._capture.text, arguments)), python, "torch" in sys.modules)

    def _can_quote(self, line: str) -> bool:
        """A line that is not known, or has a secret in it, stays out of the fix."""
        return bool(line) and self._capture.text(line) == line

    def _bound(self, remedy: Remedy, places: Sequence[Place]) -> Remedy:
        is_bound = all(self._can_quote(each.line) for each in places)
        return replace(remedy, places=list(places)) if is_bound and not remedy.is_for_every_call else remedy

    def _trial(self, pipeline: Pipeline, job: Job, question: Question, note_start: Callable[[], None]) -> Trial:
        from ..verify.reference import reason_in

        has_started = False

        def start() -> None:
            nonlocal has_started
            has_started = True
            note_start()

        try:
            trial = pipeline.trial(job, question, start)
        except (NoGraph, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if not has_started:
                raise
            # The helper was forked while the program handled its own failure, which is the context of any exception.
            causes = with_causes(error)
            causes = causes[: next((at + 1 for at, each in enumerate(causes) if each.__cause__ is None), None)]
            places = [
                (each.tb_frame.f_code.co_filename, each.tb_lineno) for cause in causes for each in entries_of(cause)
            ]
            lines = [f"{file}:{line}" for file, line in places if owner_of(file) != "tool"]
            trial = Trial(signature_of(error), reason_in(causes[-1]), type(causes[-1]).__name__, lines[-1:])
        trial.message = self._capture.text(trial.message, _MAX_MESSAGE_LENGTH)
        return trial

    def _remedies(self, pipeline: Pipeline, job: Job, question: Question) -> Iterator[Remedy]:
        if not pipeline.is_onnx:
            from . import candidates
            from .torch_model import entry_of

            for site in question.sites:
                calls = [each for each in pipeline.calls(question.remedies) if each.site == site]
                line = calls[0].text if calls and self._can_quote(calls[0].text) else ""
                yield from candidates.rewrites_of(calls, line) if calls else ()
            if entry := entry_of(job.chain[0], pipeline.example):
                place = _place_of_capture(job.chain[0]) or job.chain[0].places[0]
                changes = candidates.changes_of_setup(entry, pipeline.judge.reference)  # type: ignore[arg-type]
                yield from (self._bound(each, [place]) for each in changes)
        for link in job.chain:
            source = None
            with suppress(Exception):  # It may be an earlier conversion that fails.
                source = pipeline.source_of(link, question.remedies) if link.converter._gives_onnx else None
            fault = Fault(
                link.stages,
                question.message,
                question.is_mismatch,
                source.file.path if source else "",
            )
            for remedy in link.converter.remedies(fault):
                yield self._bound(replace(remedy, job=link.number), link.places if "@before" in remedy.code else ())


def _place_of_capture(root: Job) -> Place | None:
    return root.original.example.place if root.original and root.original.example else None


def _capturing_function(root: Job) -> str:
    example = root.original and root.original.example
    if example and example.capture:
        return example.capture[0][0]
    return str(root.converter._capturing_function or [*root.converter._entry, ""][0])


def _parts_of_command(words: list[str]) -> tuple[list[str], list[str]]:
    """Python with its flags, and the words from the script, `-m` or `-c` on."""
    python, words = words[:1], words[1:]
    while words and (flag := re.fullmatch(r"-([bBdEiIOPqRsSuvx]*)(?:([WXmc])(.*))?", words[0])) and words[0] != "-":
        python += [f"-{flag[1]}"] * bool(flag[1])
        words = [*filter(None, [flag[3]]), *words[1:]]
        if flag[2] in ("m", "c"):
            return python, [f"-{flag[2]}", *words]
        if flag[2]:
            python += [f"-{flag[2]}", words.pop(0)]
    return python, words
