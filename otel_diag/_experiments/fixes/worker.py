"""Answers the questions of the search for a fix, in a helper that has the program's models."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from ..._base.memory_usage import memory_of
from ..._codec import from_json, replace, to_json
from ..._conversion.replay import Replay
from ..._conversion.sources.source import NoGraph, Source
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
        self._folder = os.getcwd()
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
        trial.memory = memory.now if (memory := memory_of()) else 0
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
                each.failures,
                each.seconds_spent,
            )
            for each in self._jobs.values()
        ]
        words = sys.orig_argv[1:]
        while words and words[0].startswith("-") and words[0] not in ("-m", "-c", "-"):
            words = words[2 if words[0] in ("-W", "-X") else 1 :]
        arguments = [self._capture.text(each) for each in words]
        return Program(jobs, arguments, sys.orig_argv[0], self._folder, "torch" in sys.modules)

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
                # A line with a secret in it stays out of the fix.
                line = calls[0].text if calls and self._capture.text(calls[0].text) == calls[0].text else ""
                yield from candidates.rewrites_of(calls, line) if calls else ()
            if entry := entry_of(job.chain[0], pipeline.example):
                yield from candidates.changes_of_setup(entry, pipeline.judge.reference)  # type: ignore[arg-type]
        for link in job.chain:
            source = None
            with suppress(Exception):  # It may be an earlier conversion that fails.
                source = pipeline.source_of(link, question.remedies) if link.converter._gives_onnx else None
            fault = Fault(
                link.stages,
                question.message,
                question.is_mismatch,
                question.error_type,
                source.file.path if source else "",
            )
            yield from (replace(each, job=link.number) for each in link.converter.remedies(fault))
