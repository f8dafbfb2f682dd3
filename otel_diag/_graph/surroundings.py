"""Chooses the few nodes around a failed node that a report draws."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import islice
from typing import TypeVar

from .._codec import replace
from .._journal.surroundings import NearbyNode
from .._source.origin import Origin

T = TypeVar("T", bound=Hashable)

# How many nodes are taken at each distance from the failed one.
_PRODUCERS_BY_LEVEL = (4, 3, 3)
CONSUMERS_BY_LEVEL = (3, 2)
_MAX_VALUES = 8


def nodes_around(centre: T, producers: Callable[[T], Iterable[T]], consumers: Callable[[T], Iterable[T]]) -> list[T]:
    """The centre comes first."""
    found = [centre]
    for step, limits in ((producers, _PRODUCERS_BY_LEVEL), (consumers, CONSUMERS_BY_LEVEL)):
        level = [centre]
        for limit in limits:
            reached = dict.fromkeys(each for node in level for each in step(node) if each not in found)
            level = list(islice(reached, limit))
            found += level
    return found


def nearby_node(
    op: str | None,
    name: str | None,
    origin: Origin,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
    node_id: int | None = None,
) -> NearbyNode:
    """The values may be described with their names in front, as in `x:[1,3]:float32`."""
    read, given = (
        {value: text.removeprefix(f"{value}:") for value, text in values.items()} for values in (inputs, outputs)
    )
    return NearbyNode(op, node_id, name, origin.module, origin.source, origin.source_text, read, given)


def with_few_values(nodes: list[NearbyNode]) -> list[NearbyNode]:
    """Cuts each node's inputs and outputs to a few. The values that join two of these nodes are kept first."""
    joining = {name for node in nodes for name in node.inputs} & {name for node in nodes for name in node.outputs}

    def few(values: dict[str, str]) -> dict[str, str]:
        kept = set(sorted(values, key=lambda name: name not in joining)[:_MAX_VALUES])
        return {name: text for name, text in values.items() if name in kept}

    return [
        replace(each, inputs=few(each.inputs), outputs=few(each.outputs), has_more_values=True)
        if max(len(each.inputs), len(each.outputs)) > _MAX_VALUES
        else each
        for each in nodes
    ]
