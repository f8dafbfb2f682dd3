"""Finds the Python expressions that reach a value, by identity, without running the program's code."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterable, Sequence
from typing import Any

from .references import ATOMS, references_from

MAX_DEPTH = 16
MAX_PATHS = 32
MAX_REFERENCES = 200_000
MAX_SECONDS = 1.0


class Paths(list[str]):
    """Expressions, shortest first. `stopped_early` names the limit that cut the search short, or is None."""

    stopped_early: str | None = None


def search(roots: Iterable[tuple[str, object]], values: Sequence[object], seconds: float = MAX_SECONDS) -> list[Paths]:
    """The paths of each value. One walk notes who refers to whom; paths are then read backwards from each value."""
    deadline = time.monotonic() + seconds
    wanted = set(map(id, values))
    names: dict[int, list[str]] = {}
    referrers: dict[int, list[tuple[int, str]]] = {}
    depths: dict[int, int] = {}
    reached: list[Any] = []  # Also keeps each object alive, so that no id is used twice.
    for name, root in roots:
        if name not in names.setdefault(id(root), []):
            names[id(root)].append(name)
        if id(root) not in depths:
            depths[id(root)] = 0
            reached.append(root)
    stopped, left = None, MAX_REFERENCES
    for holder in reached:
        depth = depths[id(holder)]
        try:
            for step, item in references_from(holder):
                left -= 1
                if depth == MAX_DEPTH:
                    stopped = "depth"
                    break
                if left <= 0 or (left % 256 == 0 and time.monotonic() > deadline):
                    stopped, left = "count" if left <= 0 else "time", 0
                    break
                if id(type(item)) in ATOMS and id(item) not in wanted:
                    continue
                referrers.setdefault(id(item), []).append((id(holder), step))
                if id(item) not in depths:
                    depths[id(item)] = depth + 1
                    reached.append(item)
        except RuntimeError:
            stopped = "changed"  # Another thread resized the container.
        if left <= 0:
            break
    return [_read_back(id(value), names, referrers, depths, stopped) for value in values]


def _read_back(
    target: int,
    names: dict[int, list[str]],
    referrers: dict[int, list[tuple[int, str]]],
    depths: dict[int, int],
    stopped: str | None,
) -> Paths:
    paths = Paths()
    paths.stopped_early = stopped
    # Ordered by the shortest length that each partial path can reach, and among equals by the nearest to done.
    partial: list[tuple[int, int, int, tuple[int, ...], tuple[str, ...]]] = [(0, 0, 0, (target,), ())]
    made = 0
    while partial:
        *_, trail, steps = heapq.heappop(partial)
        for expression in names.get(trail[-1], ()):
            for step in reversed(steps):
                expression = step.replace("{}", expression, 1)
            paths.append(expression)
        if len(paths) > MAX_PATHS or made > MAX_REFERENCES // 10:
            paths.stopped_early = stopped or "count"
            del paths[MAX_PATHS:]
            break
        for holder, step in referrers.get(trail[-1], ()):
            if holder not in trail:
                made += 1
                entry = (len(trail) + depths[holder], depths[holder], made, (*trail, holder), (*steps, step))
                heapq.heappush(partial, entry)
    return paths
