"""Finds the Python expressions that reach a value, by identity, without running the program's code."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from .references import ATOM_TYPE_IDS, references_from

MAX_DEPTH = 16
MAX_PATHS = 32
MAX_REFERENCES = 200_000
MAX_SECONDS = 1.0
_MAX_PARTIAL_PATHS = MAX_REFERENCES // 10
_REFERENCES_PER_CLOCK_CHECK = 256


class Paths(list[str]):
    """The expressions that reach one value, shortest first.

    `stopped_early` says what cut the search short: "depth", "count", "time" or "changed". It is None if nothing did.
    """

    stopped_early: str | None = None


class _PartialPath(NamedTuple):
    """A path that has been followed from a value some way towards a root. The first three fields order the heap."""

    shortest_length: int  # No whole path that continues this one is shorter.
    steps_to_root: int
    serial_number: int
    object_ids: tuple[int, ...]  # These begin with the value's.
    steps: tuple[str, ...]


def search(roots: Iterable[tuple[str, object]], values: Sequence[object], seconds: float = MAX_SECONDS) -> list[Paths]:
    """The paths of each value from the named roots.

    One breadth-first walk notes which objects refer to which. Paths are then read backwards from each value.
    """
    deadline = time.monotonic() + seconds
    wanted = set(map(id, values))
    # The keys of these three are the ids of objects. A referrer is the holder's id and the step from it.
    root_names: dict[int, list[str]] = {}
    referrers: dict[int, list[tuple[int, str]]] = {}
    depths: dict[int, int] = {}
    reached: list[Any] = []  # This is the walk's queue. It also keeps each object alive, so that no id is used twice.
    for name, root in roots:
        names = root_names.setdefault(id(root), [])
        if name not in names:
            names.append(name)
        if id(root) not in depths:
            depths[id(root)] = 0
            reached.append(root)
    stopped = None
    references_left = MAX_REFERENCES
    for holder in reached:
        depth = depths[id(holder)]
        try:
            for step, item in references_from(holder):
                references_left -= 1
                if depth == MAX_DEPTH:
                    stopped = "depth"
                    break
                if references_left <= 0:
                    stopped = "count"
                    break
                if references_left % _REFERENCES_PER_CLOCK_CHECK == 0 and time.monotonic() > deadline:
                    stopped = "time"
                    references_left = 0
                    break
                if id(type(item)) in ATOM_TYPE_IDS and id(item) not in wanted:
                    continue
                referrers.setdefault(id(item), []).append((id(holder), step))
                if id(item) not in depths:
                    depths[id(item)] = depth + 1
                    reached.append(item)
        except RuntimeError:
            stopped = "changed"  # Another thread resized the container.
        if references_left <= 0:
            break
    return [_paths_to(id(value), root_names, referrers, depths, stopped) for value in values]


def _paths_to(
    target: int,
    root_names: dict[int, list[str]],
    referrers: dict[int, list[tuple[int, str]]],
    depths: dict[int, int],
    stopped: str | None,
) -> Paths:
    """Follows referrers from the object with the id `target` back to the roots, shortest path first."""
    paths = Paths()
    paths.stopped_early = stopped
    heap = [_PartialPath(0, 0, 0, (target,), ())]
    pushed = 0
    while heap:
        partial = heapq.heappop(heap)
        outermost = partial.object_ids[-1]
        for expression in root_names.get(outermost, ()):
            for step in reversed(partial.steps):
                expression = step.replace("{}", expression, 1)
            paths.append(expression)
        if len(paths) > MAX_PATHS or pushed > _MAX_PARTIAL_PATHS:
            paths.stopped_early = stopped or "count"
            del paths[MAX_PATHS:]
            break
        for holder, step in referrers.get(outermost, ()):
            if holder not in partial.object_ids:
                pushed += 1
                longer = _PartialPath(
                    shortest_length=len(partial.object_ids) + depths[holder],
                    steps_to_root=depths[holder],
                    serial_number=pushed,
                    object_ids=(*partial.object_ids, holder),
                    steps=(*partial.steps, step),
                )
                heapq.heappush(heap, longer)
    return paths
