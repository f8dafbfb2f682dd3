"""The conversions of many runs taken together. This is the JSON of `otel-diag zoo`, and the page is drawn from it."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import cached_property
from itertools import count
from typing import NamedTuple

from ... import _schema as schema
from ..._codec import Struct
from ..analysis.scan import Scan
from ..text.wording import timestamp
from .results import Result, results_of

NEW = "new"
NEWLY_FAILING = "newly_failing"
FIXED = "fixed"
UNVERIFIED = "unverified"
NO_LONGER_VERIFIED = "no_longer_verified"


class ZooConversion(Struct):
    """A conversion's latest result, and how that differs from the one before."""

    name: str
    outcome: str
    previous: str | None
    # new, newly_failing, fixed, no_longer_verified (it matched, and is now unchecked), or unverified (it failed
    # `--verify`, and does not match yet).
    change: str | None
    verdict: str | None
    previous_verdict: str | None
    summary: str | None  # The line of its foremost failure.
    causes: list[str]
    warnings: int
    run: str
    path: str
    started: str


class ZooCause(Struct):
    """What keeps one or more conversions from succeeding. The message and the line are those of the first."""

    name: str
    kind: str
    op: str | None
    message: str
    source: str | None
    blocks: int = 0
    unblocks: int = 0  # The conversions that have no other cause.
    conversions: list[str] = []


class Zoo(Struct):
    """All that `otel-diag zoo` says."""

    conversions: list[ZooConversion]
    causes: list[ZooCause]


class _RunFacts(NamedTuple):
    started: int
    id: str
    path: str
    command: list[str]  # It is empty under `run --name`, which says that the model is the same whatever the command.


_Kept = list[tuple[_RunFacts, Result]]  # The latest comes first.


class ZooCollector:
    """Takes runs in any order, and keeps the latest two results for each model."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, _Kept]] = defaultdict(dict)

    def take(self, scan: Scan) -> None:
        run = scan.run
        facts = _RunFacts(run.started, run.id, run.choice.shown_path, [] if scan.run_name else run.top.command)
        for name, result in results_of(scan).items():
            self._keep(name, facts, result)
            if result.name_among_several:
                self._keep(result.name_among_several, facts, result)

    def names_of_several_commands(self) -> list[str]:
        """These names may each stand for different models, of which only the last is seen."""
        return [name for name, kept in self._latest.items() if kept[0][0].command != kept[-1][0].command]

    def zoo(self, since: int = 0) -> Zoo:
        """Leaves out the conversions that have not been run since that time."""
        conversions = []
        causes: dict[tuple[str, str], ZooCause] = {}
        for name, ((run, result), *_) in sorted(self._latest.items()):
            if name == result.name_among_several:
                continue  # It is listed under the name of its run.
            previous = self._previous_result(name)
            change = _change(previous, result)
            if run.started < since or (result.is_unremarkable and change != FIXED):
                continue
            for key, own in result.causes.items():
                cause = causes.setdefault(key, ZooCause(own.name, own.kind, own.op, own.message, own.source))
                cause.blocks += 1
                cause.unblocks += len(result.causes) == 1
                cause.conversions.append(name)
            conversion = ZooConversion(
                name=name,
                outcome=result.outcome,
                previous=previous.outcome if previous else None,
                change=change,
                verdict=result.verdict,
                previous_verdict=previous.verdict if previous else None,
                summary=result.summary,
                causes=[causes[key].name for key in result.causes],
                warnings=result.warnings,
                run=run.id,
                path=run.path,
                started=timestamp(run.started),
            )
            conversions.append(conversion)
        return Zoo(conversions, sorted(causes.values(), key=lambda each: (-each.blocks, -each.unblocks, each.name)))

    def _keep(self, name: str, run: _RunFacts, result: Result) -> None:
        kept = self._by_folder[name].setdefault(result.folder, [])
        # One run may be given twice, as a folder and as a bundle.
        if all(other.started != run.started for other, _ in kept):
            kept[:] = _latest_two([*kept, (run, result)])

    @cached_property
    def _latest(self) -> dict[str, _Kept]:
        """By name, once all runs are taken. Files of one name in several folders get as much of those as differs."""
        latest = {}
        for name, by_folder in self._by_folder.items():
            folders = [folder.split("/") for folder in by_folder if folder]
            if len(folders) < 2:
                latest[name] = _latest_two([each for kept in by_folder.values() for each in kept])
                continue
            depth = next(depth for depth in count(1) if len({tuple(each[-depth:]) for each in folders}) == len(folders))
            for folder, kept in by_folder.items():
                latest[os.path.normpath(os.path.join(*folder.split("/")[-depth:], name))] = kept
        return latest

    def _previous_result(self, name: str) -> Result | None:
        """A run with a `--name` may have one conversion tonight and several tomorrow, as when its first crashes."""
        (_, result), *earlier = self._latest[name]
        if result.name_among_several:
            earlier = self._latest[result.name_among_several][1:] + earlier
        if not earlier:
            return None
        _, before = max(earlier, key=lambda each: each[0].started)
        if result.is_unremarkable and before.name_among_several:
            return None  # That result was a conversion's, and this one is only the script's.
        return before


def _latest_two(results: _Kept) -> _Kept:
    return sorted(results, key=lambda each: -each[0].started)[:2]


def _change(previous: Result | None, latest: Result) -> str | None:
    if previous is None:
        return NEW
    is_ok = latest.outcome == schema.OUTCOME_OK
    if previous.verdict == schema.MATCHES != latest.verdict:
        return NO_LONGER_VERIFIED if is_ok else NEWLY_FAILING
    if (previous.outcome == schema.OUTCOME_OK) == is_ok:
        return None
    if not is_ok:
        return NEWLY_FAILING
    return UNVERIFIED if previous.has_failed_verification and latest.verdict != schema.MATCHES else FIXED
