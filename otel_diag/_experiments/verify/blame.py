"""Sorts the nodes that differ into those whose error reaches an output, and the harmless others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeVar

from .difference import Difference, OutputChange, Tolerance
from .results import Verification


class _Measured(Protocol):
    """A node or a value that has been compared."""

    @property
    def difference(self) -> Difference: ...

    @property
    def tolerance(self) -> Tolerance: ...


Suspect = TypeVar("Suspect", bound=_Measured)

# Each trial runs the whole model. With a limit on their number, the time stays in proportion to the model's size.
_MAX_TRIED_ALONE = 12
_MAX_NAMED = 5


def reaching_an_output(
    suspects: Sequence[Suspect], effect_of: Callable[[Sequence[Suspect]], OutputChange | None]
) -> Iterator[tuple[Suspect, str]]:
    """Each suspect that changes an output, with a sentence on how. The worst suspects must come first.

    `effect_of` runs the correct model with the errors of some suspects put into it.
    """
    for suspect in suspects[:_MAX_TRIED_ALONE]:
        if change := effect_of([suspect]):
            yield suspect, f"from that alone, {change.text()}"
    others = suspects[_MAX_TRIED_ALONE:]
    if others and (change := effect_of(others)):
        for suspect in others:
            yield suspect, f"together with the {len(others) - 1} other smallest errors, {change.text()}"


def are_beyond_rounding(suspects: Iterable[Suspect]) -> bool:
    """An error that was not tiny at its node counts also if the model scales it down to a tiny output."""
    return not all(each.difference.is_tiny(each.tolerance) for each in suspects)


def note_harmless(result: Verification, what: str, names: Sequence[str], tiny_change: OutputChange | None) -> None:
    """For the nodes or values that differ and are not guilty. `tiny_change` is one that was too small to count."""
    if names and tiny_change:
        reason = f"these {what} differ, but by so little that it may be rounding: {naming(names)}"
        result.notes.append(f"{reason}; {tiny_change.text()}")
    elif names:
        result.notes.append(f"these {what} differ, but change no output: {naming(names)}")


def naming(names: Sequence[str]) -> str:
    """The first few of some nodes, for a note."""
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return ", ".join(names[:_MAX_NAMED]) + more


def note_drift(result: Verification, change: OutputChange) -> None:
    result.has_drift = True
    result.notes.append(f"no node adds more than rounding, but that grows on its way: {change.text()}")
