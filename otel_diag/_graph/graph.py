"""A tool's graph as a sequence of `Node`s. `fx.py` and `onnx_graph.py` each make one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any

from .node import Node


class Graph:
    """The nodes of a graph and of its subgraphs. A node's id is its position."""

    def __init__(self, originals: Iterable[Any], describe: Callable[[Any, int | str], Node]) -> None:
        """`originals` are the tool's own objects for the nodes, and `describe` takes one with its id."""
        self.originals = list(originals)
        self._describe = describe

    @cached_property
    def nodes(self) -> list[Node]:
        return [self._describe(original, position) for position, original in enumerate(self.originals)]

    def node_for(self, original: Any) -> Node:
        """Describes one of the tool's nodes. A node that is not in the graph has its name as its id."""
        return self._describe(original, self._positions.get(id(original), original.name))

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(original): position for position, original in enumerate(self.originals)}


def walk(nodes: Iterable[Any], bodies_of: Callable[[Any], Iterable[Iterable[Any]]]) -> Iterator[Any]:
    """Yields each node, followed by the nodes of its branches or its loop, which `bodies_of` gives."""
    for node in nodes:
        yield node
        for body in bodies_of(node):
            yield from walk(body, bodies_of)
