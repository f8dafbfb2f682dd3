"""Decides in the program which failures get trials, and offers each with the model and the inputs that it needs."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

from ... import _schema as schema
from ..._conversion.replay import Replay, Stage, latest_suspects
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


def are_trials_on() -> bool:
    config = tracing.ensure_config()
    is_wanted = config.is_supervised or "trial_time" in config.settings.sources
    return is_wanted and config.settings.trial_time > 0 and not config.is_capturing


def covers_every_failure() -> bool:
    """Whether trials are also for the failures that the program catches, and for crashes."""
    settings = tracing.ensure_config().settings
    return (settings.verify or "trial_time" in settings.sources) and are_trials_on()


def note_failure(replay: Replay, error: Exception) -> None:
    """Offers a failure now if every failure is wanted, and else if it ends the process."""
    if not replay.source.is_ready or isinstance(error, MemoryError):
        return
    noted = (each for each in _pending if each.replay.source is replay.source and each.marks == _marks_of(error))
    if replay.runs and replay.run_inputs is None and any(noted):
        return  # A hook has noted this failure along with its inputs.
    failure = recorded_failure(error, innermost_open_span())
    if failure is not None and covers_every_failure() and len(_caught) < _MAX_CAUGHT_FAILURES:
        likeness = words_in(printed(error)), latest_suspects[-1].id if latest_suspects else None
        # A server may meet the same failure with each request.
        if not any(stage is replay.stages[0] and earlier == likeness for stage, earlier in _caught):
            _caught.append((replay.stages[0], likeness))
            _offer(replay, error, failure)
    replay.source.note_failure()
    _pending.append(_Pending(replay._replace(run_inputs=None), _marks_of(error), _mapped(id, replay.run_inputs)))
    explainers.on_fatal_failure = _offer_fatal_failure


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
        from .helpers import offer_to_run
        from .worker import Worker

        offer_to_run(Worker(replay, error), Offer(name, is_observed))
    else:
        from .search import search_here

        search_here(replay, error, Offer(name, is_observed))
