"""One node of any tool's graph. The toolkit calls this type `ModelNode`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._journal.recipes import Recipe
from .._source.origin import Origin


class Node(NamedTuple):
    """A node with its line of the model. The names in `inputs` and `outputs` link the node to its producers."""

    id: int | str
    op: str | None
    name: str | None = None
    origin: Origin = Origin()
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    output: object = None  # The node's result, or a description of the result.
    input_types: Sequence[str] = ()
    remarks: Sequence[str] = ()  # Sentences that the summary shows below the node's failure or warning.
    recipe: Recipe | None = None
    in_detail: Callable[[], Node] | None = None  # Gives the facts that cost too much to find for every node.
    aliases: Sequence[str] = ()  # Other names that the tool's errors may use for the node.
    op_aliases: Sequence[str] = ()  # Other names that the tool's errors may use for the op.

    def detailed(self) -> Node:
        return self.in_detail() if self.in_detail else self

    def detached(self) -> Node:
        """A copy that keeps nothing of the tool's graph alive, for a failure in a later call."""
        return self._replace(output=None, in_detail=None)
