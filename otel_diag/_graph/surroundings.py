"""Chooses the few nodes around a failed node that a report draws."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import TypeVar

from .._journal.surroundings import NearbyNode
from .._source.origin import Origin

T = TypeVar("T", bound=Hashable)

# How many nodes are taken at each distance from the failed one.
PRODUCERS_BY_LEVEL = (4, 3, 3)
CONSUMERS_BY_LEVEL = (3, 2)
_MAX_VALUES = 8


def nodes_around(centre: T, producers: Callable[[T], Iterable[T]], consumers: Callable[[T], Iterable[T]]) -> list[T]:
    """The centre comes first."""
    found = [centre]
    for step, limits in ((producers, PRODUCERS_BY_LEVEL), (consumers, CONSUMERS_BY_LEVEL)):
        level = [centre]
        for limit in limits:
            reached = dict.fromkeys(each for node in level for each in step(node) if each not in found)
            level = list(islice(reached, limit))
            found += level
    return found


def nearby_node(
    op: str | None, name: str | None, origin: Origin, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> NearbyNode:
    """The values may be described with their names in front, as in `x:[1,3]:float32`."""
    read, given = (
        {value: text.removeprefix(f"{value}:") for value, text in islice(values.items(), _MAX_VALUES)}
        for values in (inputs, outputs)
    )
    return NearbyNode(op, None, name, origin.module, origin.source, origin.source_text, read, given)
