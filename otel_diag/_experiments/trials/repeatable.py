"""Notes each call of a converter so that it can be repeated, and offers a failure for trials when they are wanted."""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Token
from itertools import islice
from types import ModuleType, TracebackType
from typing import Any, NamedTuple

from ... import _schema as schema
from ..._conversion import registry
from ..._conversion.replay import Replay, Stage, current_replay, latest_suspects
from ..._conversion.sources import source_for
from ..._conversion.sources.torch_source import TorchSource
from ..._conversion.spans import current_span, logging_own_errors
from ..._record.failure_tracker import Failure
from ..._record.failures import recorded_failure
from ..._source.signature import words_in
from ..._source.tracebacks import frames_raised_through, with_causes
from ..._tracing import explainers
from ..._tracing.api import innermost_open_span
from ..._tracing.state import tracing
from ..._values.printing import printed
from ..._values.static import instance_dict
from .messages import Offer

# Each helper holds a copy of the program's memory until `run` has time for it.
_MAX_CAUGHT_FAILURES = 16
_MAX_ITEMS = 256  # Of one container, in the search for a run's inputs.


class _Pending(NamedTuple):
    """A failure that may yet end the process. Its exception, its model and its inputs are not kept."""

    replay: Replay
    marks: tuple[int, type, str]
    addresses: Any  # The run's inputs, each as its id.


_pending: deque[_Pending] = deque(maxlen=4)
_offered: set[str] = set()
# The first stage of each conversion whose caught failure was offered, with that failure's words and suspects.
_caught: list[tuple[Stage, object]] = []


def _marks_of(error: BaseException) -> tuple[int, type, str]:
    return id(error), type(error), printed(error)


def _are_one(converter: Any, other: Any) -> bool:
    return type(converter).convert is type(other).convert


def are_trials_on() -> bool:
    config = tracing.ensure_config()
    is_wanted = config.is_supervised or "trial_time" in config.settings.sources
    return is_wanted and config.settings.trial_time > 0 and not config.is_capturing and sys.platform == "linux"


def covers_every_failure() -> bool:
    """Whether trials are also for the failures that the program catches, and for crashes."""
    settings = tracing.ensure_config().settings
    return (settings.verify or "trial_time" in settings.sources) and are_trials_on()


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
                    from .server import offer_to_run

                    self._standby = offer_to_run(replay, None, Offer())
        if replay is not None:
            self._token = current_replay.set(replay)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._token is not None:
            current_replay.reset(self._token)
        with logging_own_errors("offering a failure for trials"):
            if self._standby and os.path.exists(self._standby):
                os.unlink(self._standby)  # This dismisses the helper.
            if isinstance(error, Exception):
                self._note_failure(error)
            elif self._replay is not None and not self._replay.runs and self._replay.converter._has_later_stages:
                self._replay.source.loosen()

    def without_standby(self) -> Repeatable:
        """For a block that only records a failure, in which nothing can crash."""
        self._watches_crashes = False
        return self

    def gives(self, artifact: object) -> None:
        """Says that later calls on this artifact continue the conversion. A span's `leads_to` says that too."""
        if self._replay is not None:
            earlier = registry.entry_of(artifact)
            registry.remember(artifact, registry.Entry(earlier and earlier.conversion, replay=self._replay))

    def failed(self, error: Exception) -> None:
        """For a failure that did not leave this block, as in `explain_uncaught`."""
        # Trials explain a failure that has been recorded, and this one may end only a thread or a test.
        if self and covers_every_failure() and not recorded_failure(error, innermost_open_span()):
            current_span().fail(error, exception=error)
        self._note_failure(error)

    def _note_failure(self, error: Exception) -> None:
        replay = self._replay
        if replay is None or not (self._is_outermost and replay.source.is_ready) or isinstance(error, MemoryError):
            return
        if replay.run_inputs is None and any(each.marks == _marks_of(error) for each in _pending):
            return  # A hook has noted this failure along with its inputs.
        failure = recorded_failure(error, innermost_open_span())
        if failure is not None and covers_every_failure() and len(_caught) < _MAX_CAUGHT_FAILURES:
            words = words_in(printed(error)), list(latest_suspects)[-1:] and latest_suspects[-1].id
            # A server may meet the same failure with each request.
            if not any(stage is replay.stages[0] and earlier == words for stage, earlier in _caught):
                _caught.append((replay.stages[0], words))
                _offer(replay, error, failure)
        replay.source.note_failure()
        _pending.append(_Pending(replay._replace(run_inputs=None), _marks_of(error), _mapped(id, replay.run_inputs)))
        explainers.on_fatal_failure = _offer_fatal_failure


def repeatable(
    converter: Any,
    name: str,
    model: object,
    options: Mapping[str, Any] | None = None,
    inputs: Any = None,
    **details: Any,
) -> Repeatable:
    """One call of a converter, with its options. `model` is a source model, or the result of an earlier call."""
    replay = None
    with logging_own_errors("noting a call of a converter"):
        earlier = replay_of(model)
        stage = Stage(name, dict(options or {}))
        if earlier is not None and _are_one(earlier.converter, converter):
            replay = earlier._replace(stages=[*earlier.stages, stage])
        else:
            is_kept = current_replay.get() is None and are_trials_on()
            replay = Replay(converter, source_for(model, inputs, details, is_kept=is_kept), [stage])
    return Repeatable(replay)


def repeatable_run(artifact: object, inputs: Any = None, *, model: object = None) -> Repeatable:
    """One run of a converted model. `model` is the source again, if the artifact holds it."""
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
    if replay is not None and isinstance(replay.source, TorchSource) and not replay.source.is_ready and are_trials_on():
        with logging_own_errors("noting a captured graph"):
            if inputs is None:
                replay.source.note_program(program)
            else:
                replay.source.note_dynamo_graph(program, inputs)


def _mapped(change: Callable[[Any], Any], inputs: Any) -> Any:
    if isinstance(inputs, dict):
        return {
            key if type(key) is str else number: _mapped(change, each)
            for number, (key, each) in enumerate(inputs.items())
        }
    if isinstance(inputs, list | tuple):
        return [_mapped(change, each) for each in inputs]
    return None if inputs is None else change(inputs)


def _offer_fatal_failure(error: BaseException, failure: Failure) -> None:
    for replay, marks, addresses in reversed(list(_pending)):
        if own := [each for each in with_causes(error) if _marks_of(each) == marks]:
            held = _objects_in_frames(own[0])
            replay.source.recover(held)
            with suppress(KeyError):  # The example inputs stand in for any that are gone.
                replay = replay._replace(run_inputs=_mapped(held.__getitem__, addresses))
            _offer(replay, own[0], failure)


def _objects_in_frames(error: BaseException) -> dict[int, object]:
    """The variables of the frames that an exception has left, with what they hold, by their ids."""
    level = [each for frame in frames_raised_through(error) for each in frame.f_locals.values()]
    found = {id(each): each for each in level}
    for _ in range(2):
        parts = (
            each if type(each) in (dict, list, tuple) else instance_dict(each)
            for each in level
            if type(each) is not ModuleType
        )
        level = [
            item for each in parts for item in islice(each.values() if isinstance(each, Mapping) else each, _MAX_ITEMS)
        ]
        found |= {id(each): each for each in level}
    return found


def _offer(replay: Replay, error: BaseException, failure: Failure) -> None:
    name = f"{failure.origin_id.hex()}:{failure.number}"
    is_observed = failure.tags.get(schema.ERROR_CERTAINTY) == schema.OBSERVED
    # An observed node needs no trial. But a TorchScript node may lack the shapes that a reproducer needs.
    has_recipe = all(each.recipe for each in list(latest_suspects)[:1]) and not replay.source.has_dynamic_trace
    if name in _offered or (is_observed and (has_recipe or replay.source.form not in ("traced", "module"))):
        return
    _offered.add(name)
    if tracing.ensure_config().is_supervised:
        from .server import offer_to_run

        offer_to_run(replay, error, Offer(name, is_observed))
    else:
        from .search import search_here

        search_here(replay, error, Offer(name, is_observed))
