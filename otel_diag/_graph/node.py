"""One node of any tool's graph. The toolkit calls this type `ModelNode`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._codec import replace
from .._journal.recipes import Recipe
from .._journal.surroundings import NearbyNode
from .._source.context import may_record_line
from .._source.origin import Origin
from .._values.capture import Capture
from .surroundings import with_few_values

_MAX_TEXT_LENGTH = 300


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
    surroundings: Callable[[], list[NearbyNode]] | None = None  # Gives the node itself, and then the nodes around it.

    def detailed(self) -> Node:
        return self.in_detail() if self.in_detail else self

    def detached(self) -> Node:
        """A copy that keeps nothing of the tool's graph alive, for a failure in a later call."""
        return self._replace(output=None, in_detail=None, surroundings=None)


def redacted_surroundings(node: Node, capture: Capture) -> list[NearbyNode]:
    """The node and the nodes around it, fit to be stored."""

    def hidden(text: str | None) -> str | None:
        return text and capture.text(text, _MAX_TEXT_LENGTH)

    def hidden_in(values: dict[str, str]) -> dict[str, str]:
        return {hidden(name) or "": hidden(text) or "" for name, text in values.items()}

    return [
        replace(
            each,
            id=each.id if number else node.id,
            op=hidden(each.op),
            name=hidden(each.name),
            module=hidden(each.module),
            source=hidden(each.source),
            source_text=hidden(each.source_text)
            if not number or may_record_line(capture, each.source_text or "")
            else None,
            inputs=hidden_in(each.inputs),
            outputs=hidden_in(each.outputs),
            is_centre=not number,
        )
        for number, each in enumerate(with_few_values(node.surroundings() if node.surroundings else []))
    ]
