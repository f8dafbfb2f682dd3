"""What a run's verifications compared, from the notes that they left in the journal."""

from __future__ import annotations

from ..._codec import DecodeError, Struct, convert
from ..._journal.records import Note
from ..text.wording import counted
from .conversions import Conversion

UNVERIFIED_TITLE = "Failed --verify before, and not verified now"


class Verification(Struct):
    """The comparison of one model with its source. Each mismatch is among the failures too."""

    model: str
    compared: int = 0  # The nodes whose values were compared.
    nodes: int = 0
    outputs: bool = False  # The outputs were compared.
    has_drift: bool = False  # They differ, though no node is at fault.
    mismatches: int = 0
    notes: list[str] = []

    @property
    def text(self) -> str:
        if not self.outputs:
            return f"{self.model} was not verified"
        extent = f"{self.compared:,} of {counted(self.nodes, 'node')} compared" if self.compared else "outputs compared"
        if self.mismatches:
            return f"{self.model} gives wrong numbers: {extent}, {self.mismatches:,} wrong"
        if self.has_drift:
            return f"{self.model} has no wrong node, but its outputs differ: {extent}"
        return f"{self.model} is verified: {extent}, no mismatch"


def verified_among(conversions: list[Conversion], notes: list[Note]) -> set[str]:
    """The names of the conversions in which wrong numbers could have been found at all."""
    details = (note.details for note in notes if note.kind == "verification")
    span_ids = {str(each.get("conversion_span")) for each in details if each.get("outputs")}
    return {each.name for each in conversions if not span_ids.isdisjoint(each.span_ids)}


def verifications_in(notes: list[Note]) -> list[Verification]:
    found = {}
    for note in sorted(notes, key=lambda note: note.time):
        if note.kind == "verification":
            try:
                # A process writes its notes again into each new journal that it opens.
                found[str(note.details.get("span"))] = convert(note.details, Verification)
            except DecodeError:
                continue  # The note is damaged.
    return list(found.values())
