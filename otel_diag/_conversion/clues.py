"""Finds the nodes that an error message is about. Each tool's `errors.py` turns its messages into clues."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._graph.node import Node

_WORD = re.compile(r"[A-Z]{3,}|[A-Z]?[a-z]{2,}")
_NAMESPACE_OR_OVERLOAD = re.compile(r"^\w+(\.|::)|\.\w+$")  # As in `aten.add.Tensor`.
# A shorter word matches only as a whole, so that MUL is not taken for matmul, nor EXP for expand.
_MIN_PREFIX_LENGTH = 4


class Clue(NamedTuple):
    """What a message says of the node at fault. The first of `names`, `op` and `like_op` that is given selects nodes.

    The other fields then narrow the selection, each only if some selected node fits it.
    """

    basis: str  # Completes the sentence "the node is inferred from".
    names: Sequence[str] = ()  # Each is a node's name, an alias, or the name of an output.
    op: str = ""
    like_op: str = ""  # The tool's own op, such as MIRROR_PAD, which shares a word with the node's op.
    shape: Sequence[str] | None = None


def resolve(clues: Iterable[Clue], nodes: Sequence[Node]) -> tuple[Clue | None, list[Node]]:
    """The first clue that fits any node, with all the nodes that it fits."""
    for clue in clues:
        if fitting := _fitting(clue, nodes):
            return clue, fitting
    return None, []


def _fitting(clue: Clue, nodes: Sequence[Node]) -> list[Node]:
    if clue.names:
        names = set(clue.names)
        named = [node for node in nodes if node.name in names or not names.isdisjoint(node.aliases)]
        found = named or [node for node in nodes if not names.isdisjoint(node.outputs) and not node.aliases]
    else:
        found = _with_op(clue.op, nodes) if clue.op else _like_op(clue.like_op, nodes)
    found = _with_op(clue.op, found) or found
    if clue.shape is not None:
        # A pass may have moved the channels to another place in the shape.
        same_sizes = [node for node in found if node.shape is not None and sorted(node.shape) == sorted(clue.shape)]
        same_sizes = _like_op(clue.like_op, same_sizes) or same_sizes
        found = [node for node in same_sizes if list(node.shape or ()) == list(clue.shape)] or same_sizes or found
    return _like_op(clue.like_op, found) or found


def _with_op(op: str, nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if op == node.op or op in node.op_aliases] if op else []


def _like_op(op: str, nodes: Sequence[Node]) -> list[Node]:
    words = {word.lower() for word in _WORD.findall(op)}
    prefixes = tuple(word for word in words if len(word) >= _MIN_PREFIX_LENGTH)

    def shares_a_word(node: Node) -> bool:
        name = _NAMESPACE_OR_OVERLOAD.sub("", node.op or "")
        own_words = map(str.lower, _WORD.findall(" ".join([name, *node.op_aliases])))
        return any(word in words or word.startswith(prefixes) for word in own_words)

    return list(filter(shares_a_word, nodes)) if words else []
