"""Sorts the nodes that differ into those whose error reaches an output, and the harmless others."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from .difference import Change
from .results import Verification

Suspect = TypeVar("Suspect")

# Each trial runs the whole model. With a limit on their number, the time stays in proportion to the model's size.
_MOST_TRIED_ALONE = 12
_MOST_NAMED = 5


def reaching_an_output(
    suspects: Sequence[Suspect], effect_of: Callable[[Sequence[Suspect]], Change | None]
) -> Iterator[tuple[Suspect, str]]:
    """Each suspect that changes an output, with a sentence on how. The worst suspects must come first.

    `effect_of` runs the correct model with the errors of some suspects put into it.
    """
    for suspect in suspects[:_MOST_TRIED_ALONE]:
        if change := effect_of([suspect]):
            yield suspect, f"from that alone, {change.text()}"
    others = suspects[_MOST_TRIED_ALONE:]
    if others and (change := effect_of(others)):
        for suspect in others:
            yield suspect, f"together with the {len(others) - 1} other smallest errors, {change.text()}"


def naming(names: Sequence[str]) -> str:
    """The first few of some nodes, for a note."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def note_drift(result: Verification, change: Change) -> None:
    result.has_drift = True
    result.notes.append(f"no node adds more than rounding, but that grows on its way: {change.text()}")
