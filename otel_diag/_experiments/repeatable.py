"""Notes each call of a converter so that it can be repeated and verified, and prepares for a crash in it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextvars import Token
from types import TracebackType
from typing import Any

from .._base.forking import is_own_fork
from .._conversion import jobs, registry
from .._conversion.original import Original, remember_original
from .._conversion.replay import Replay, Stage, current_replay, latest_suspects
from .._conversion.sources import source_for
from .._conversion.sources.onnx_source import ONNX_FORMS
from .._conversion.sources.torch_source import TorchSource
from .._conversion.spans import ToolSpan, current_span, logging_own_errors
from .._record.failures import recorded_failure
from .._tracing.api import innermost_open_span
from .._tracing.state import tracing
from .fixes import offer
from .trials.messages import Offer
from .trials.offers import are_trials_on, covers_every_failure, note_failure
from .verify.runs import Runs


def is_verifying() -> bool:
    """Whether the user has asked for a verdict on each artifact."""
    return bool(tracing.ensure_config().settings.verify) and not is_own_fork()


def _are_one(converter: Any, other: Any) -> bool:
    return type(converter).convert is type(other).convert


class Repeatable:
    """A `with` block around one call of a converter or of a converted model. It goes around that call's span."""

    def __init__(self, replay: Replay | None, *, watches_crashes: bool = True) -> None:
        outer = current_replay.get()
        self._is_outermost = outer is None
        # A converter's call of its own functions is no stage of the program's.
        self._replay = None if outer and replay and _are_one(outer.converter, replay.converter) else replay
        self._watches_crashes = watches_crashes
        self._token: Token[Replay | None] | None = None
        self._standby: str | None = None

    def __bool__(self) -> bool:
        return self._replay is not None

    def __enter__(self) -> Repeatable:
        replay = self._replay
        if replay is not None and self._is_outermost:
            latest_suspects.clear()
            if self._watches_crashes and covers_every_failure() and tracing.ensure_config().is_supervised:
                with logging_own_errors("preparing for a crash"):
                    from .trials.helpers import offer_to_run
                    from .trials.worker import Worker

                    self._standby = offer_to_run(Worker(replay, None), Offer())
                    self._note_running(True)
        if replay is not None:
            self._token = current_replay.set(replay)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._token is not None:
            current_replay.reset(self._token)
        with logging_own_errors("offering a failure for trials"):
            if self._standby and os.path.exists(self._standby):
                os.unlink(self._standby)  # This dismisses the helper.
            if isinstance(error, Exception) and self._is_outermost:
                self._note_raised(error)
            self._note_running(False)
            if isinstance(error, Exception):
                if self._replay is not None and self._is_outermost:
                    note_failure(self._replay, error)
            elif self._replay is not None and not self._replay.runs and self._replay.converter._has_later_stages:
                self._replay.source.loosen()

    def _note_running(self, is_running: bool) -> None:
        job = self._replay.job if self._replay is not None and self._is_outermost else None
        if job is not None and job.is_running != is_running:
            job.is_running = is_running
            job.on_change()

    def _note_raised(self, error: Exception) -> None:
        if self._replay is not None and (job := self._replay.job) is not None:
            if self._replay.run_inputs is not None and (inputs := Runs().copy_of_inputs(self._replay.run_inputs)):
                job.add_run(inputs)
            offer.note_raised(job, error)

    def without_standby(self) -> Repeatable:
        """Leaves no helper for the case of a crash, as for a block that only records a failure."""
        self._watches_crashes = False
        return self

    def gives(self, artifact: object) -> None:
        """Says that later calls on this artifact continue the conversion. A span's `leads_to` says that too."""
        if self._replay is not None:
            earlier = registry.entry_of(artifact)
            registry.remember(artifact, registry.Entry(earlier and earlier.conversion, replay=self._replay))

    @property
    def original(self) -> Original | None:
        """What the conversion began with. It is None unless the result is to be verified."""
        return self._replay.source.original() if self._replay is not None and self._is_outermost else None

    def verify(self, artifact: object, span: ToolSpan, name: str | None = None, **details: Any) -> Any:
        """Has the conversion's result compared with the original, if that was asked for. `span` is the conversion's."""
        if self._replay is not None and self._is_outermost and span.name and is_verifying():
            with logging_own_errors("verifying a model"):
                from .verify import artifacts

                self._replay.verified[:] = [artifacts.verify(self._replay, artifact, span, name, **details)]
        return self.verified

    @property
    def verified(self) -> Any:
        """The `Artifact` with the latest verdict in this conversion, if there is one."""
        return next(iter(self._replay.verified), None) if self._replay is not None else None

    def failed(self, error: Exception) -> None:
        """For a failure that did not leave this block, as in `explain_uncaught`."""
        # Trials explain a failure that has been recorded, and this one may end only a thread or a test.
        if self._replay is not None and self._is_outermost:
            if covers_every_failure() and not recorded_failure(error, innermost_open_span()):
                current_span().fail(error, exception=error)
            note_failure(self._replay, error)
            self._note_raised(error)


def repeatable(
    converter: Any,
    name: str,
    model: object,
    options: Mapping[str, Any] | None = None,
    inputs: Any = None,
    **details: Any,
) -> Repeatable:
    """A `with` block around the `conversion_span` of one call of a converter, which trials can then repeat.

    `model` is a source model, or the result of an earlier call. The block yields the call, whose `verify(artifact,
    span)` asks for the verdict on the last stage's artifact. With `is_captured_by_tool=True`, call `note_captured`
    later.
    """
    replay = None
    with logging_own_errors("noting a call of a converter"):
        earlier = replay_of(model)
        stage = Stage(name, dict(options or {}))
        if earlier is not None and _are_one(earlier.converter, converter):
            replay = earlier._replace(stages=[*earlier.stages, stage], verified=[*earlier.verified])
        else:
            is_kept = current_replay.get() is None and are_trials_on()
            replay = Replay(converter, source_for(model, inputs, details, is_kept=is_kept), [stage], [])
            if is_verifying() and current_replay.get() is None:
                replay.source.original = remember_original(model, inputs, details)
        if jobs.is_fixing() and current_replay.get() is None:
            replay = replay._replace(job=_job_for(replay, model, details))
    return Repeatable(replay)


def _job_for(replay: Replay, model: object, details: dict[str, Any]) -> jobs.Job:
    if (earlier := replay.job) is not None:
        job = jobs.Job(replay.converter, replay.stages, earlier.form, earlier.original, earlier.parent, earlier.details)
        return offer.add(job, earlier)
    parent = jobs.parent_of(model) if replay.source.form in ONNX_FORMS else None
    original = None if parent else replay.source.original()
    return offer.add(jobs.Job(replay.converter, replay.stages, replay.source.form, original, parent, details))


def repeatable_run(artifact: object, inputs: Any = None, *, model: object = None) -> Repeatable:
    """A `with` block around one run of a converted model. In `explain_uncaught`, call its `failed(error)` instead.

    `model` is the source again, if the artifact holds it.
    """
    entry = registry.entry_of(artifact)
    if entry is None or entry.replay is None:
        return Repeatable(None)
    replay = entry.replay._replace(runs=True, run_inputs=inputs)
    if model is not None:
        replay = replay._replace(source=source_for(model, None, {}, is_kept=replay.source.is_ready))
    # To watch every run for a crash would slow a loop of runs down.
    has_run, entry.has_run = entry.has_run, True
    return Repeatable(replay, watches_crashes=not has_run)


def replay_of(artifact: object) -> Replay | None:
    entry = registry.entry_of(artifact)
    replay: Replay | None = entry.replay if entry else None
    return replay


def note_captured(program: Any, inputs: Any = None) -> None:
    """Gives the graph that the tool has captured: an ExportedProgram, or Dynamo's GraphModule with its inputs."""
    replay = current_replay.get()
    if replay is not None and inputs is None and (original := replay.source.original()) and original.program is None:
        original.program = program
    if replay is not None and isinstance(replay.source, TorchSource) and not replay.source.is_ready and are_trials_on():
        with logging_own_errors("noting a captured graph"):
            if inputs is None:
                replay.source.note_program(program)
            else:
                replay.source.note_dynamo_graph(program, inputs)
