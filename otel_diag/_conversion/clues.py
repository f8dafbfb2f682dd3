"""Finds the nodes that an error message is about. Each tool's `errors.py` turns its messages into clues."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._graph.node import Node


class Clue(NamedTuple):
    """What a message says of the node at fault. `names` select nodes, and `op` selects them or narrows them down."""

    basis: str  # Completes the sentence "the node is inferred from".
    names: Sequence[str] = ()  # Each is a node's name, an alias, or the name of an output.
    op: str = ""


def resolve(clues: Iterable[Clue], nodes: Sequence[Node]) -> tuple[Clue | None, list[Node]]:
    """The first clue that fits any node, with all the nodes that it fits."""
    for clue in clues:
        if fitting := _fitting(clue, nodes):
            return clue, fitting
    return None, []


def _fitting(clue: Clue, nodes: Sequence[Node]) -> list[Node]:
    if not clue.names:
        return _with_op(clue.op, nodes)
    names = set(clue.names)
    named = [node for node in nodes if node.name in names or not names.isdisjoint(node.aliases)]
    found = named or [node for node in nodes if not names.isdisjoint(node.outputs) and not node.aliases]
    return _with_op(clue.op, found) or found


def _with_op(op: str, nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if op == node.op or op in node.op_aliases] if op else []
