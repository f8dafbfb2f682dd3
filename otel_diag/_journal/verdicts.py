"""The verdict on one artifact, as the journal stores it and as every report words it."""

from __future__ import annotations

import math
from typing import Any

from .. import _schema as schema
from .._codec import Struct, asdict, convert, from_json, to_json
from .._values import Attributes

NOTE = "verification"
ASKED_NOTE = "verify"  # Says that verification was asked for, so that a conversion without a verdict is unchecked.
UNCHECKED_CODE = "UNCHECKED"
WORST_FIRST = (schema.CANNOT_RUN, schema.DIFFERS, schema.UNCHECKED, schema.MATCHES)
_PHRASES = {
    schema.MATCHES: "matches the original",
    schema.DIFFERS: "differs from the original",
    schema.CANNOT_RUN: "cannot run",
    schema.UNCHECKED: "was not checked",
}
_SMALLEST_PERCENTAGE = 1e-4


class OutputError(Struct):
    """How far one output is from the original's, on the input where that is furthest."""

    output: str
    error: float | None = 0.0  # A share of the expected value. It is None if `problem` leaves nothing to measure.
    cosine: float | None = None
    top1_agreement: float | None = None
    measure: str = ""  # How the error was measured, if not over the whole output as it is.
    problem: str = ""  # A NaN, an infinity or another shape, in words.
    has_other_shape: bool = False
    is_exact_type: bool = False  # The output has integers or booleans, and `error` is the share that are unequal.
    is_mismatch: bool = False
    is_within_noise: bool = False  # It exceeds the tolerance, but rounding moves the original's own output as far.
    input: str = ""

    @property
    def size(self) -> float:
        return math.inf if self.error is None else self.error

    @property
    def text(self) -> str:
        if self.is_within_noise:
            return f"`{self.output}` differs, but rounding or ties move it about as far in the original itself"
        if self.error is None:
            what = self.problem
        elif not self.error:
            return f"`{self.output}` is equal"
        elif self.is_exact_type:
            what = f"has {percentage(self.error)} of its elements wrong {self.measure}".rstrip()
        else:
            share = share_words(self.error)
            size = f"is {share} off" if self.error >= _SMALLEST_PERCENTAGE else f"has a relative error of {share}"
            what = f"{size} {self.measure}" if self.is_mismatch and self.measure else size
        facts = [] if self.cosine is None else [f"cosine {_near_one(self.cosine)}"]
        facts += [] if self.top1_agreement is None else [f"top-1 agreement {percentage(self.top1_agreement)}"]
        text = f"`{self.output}` {what}" + (f" ({', '.join(facts)})" if facts else "")
        return f"{text}, on {self.input}" if self.is_mismatch and self.input else text


class GraphError(Struct):
    """An error that was measured at a stretch of the graph, in which the nodes are counted in order from 0."""

    first: int
    last: int
    error: float | None  # A share of the expected value. It is None for a new NaN or infinity.
    is_cause: bool = False
    # These describe the node, if the stretch is one node and that has been looked up.
    id: int | str | None = None
    op: str | None = None
    name: str | None = None
    module: str | None = None
    source: str | None = None


class Verification(Struct):
    """The comparison of one artifact with the original model. `differs` and `cannot_run` are among the failures too."""

    model: str
    verdict: str = ""  # matches, differs, cannot_run or unchecked.
    reason: str = ""  # Why the artifact cannot run or was not checked, or else which step introduced the error.
    step: str = ""  # The call that made the artifact.
    runtime: str = ""
    precision: str = ""
    tolerance: float | None = None
    inputs: list[str] = []  # What the verdict rests on.
    errors: list[OutputError] = []
    notes: list[str] = []
    conversion: str | None = None
    outputs: bool = False  # The outputs were compared.
    nodes: int = 0
    compared: int = 0  # The nodes among which the cause was looked for.
    mismatches: int = 0  # The causes that are among the failures.
    has_drift: bool = False  # The outputs differ, and no node is at fault.
    graph_errors: list[GraphError] = []
    # Each of `graph_errors` is what a node adds to its own result, and not what some nodes do to the model's outputs.
    has_local_errors: bool = False

    @property
    def is_failure(self) -> bool:
        return self.verdict in (schema.DIFFERS, schema.CANNOT_RUN)

    @property
    def headline(self) -> str:
        return f"{self.model} {_PHRASES[self.verdict]}"

    def as_details(self) -> Attributes:
        """A journal note has only flat values."""
        fields: dict[str, Any] = asdict(self)
        fields |= {key: [to_json(each).decode() for each in fields[key]] for key in _LISTS_OF_JSON}
        return {name: value for name, value in fields.items() if value is not None}

    @classmethod
    def from_details(cls, details: Attributes) -> Verification:
        found: Verification = convert({**details, **{key: [] for key in _LISTS_OF_JSON}}, cls)
        for key, kind in _LISTS_OF_JSON.items():
            setattr(
                found, key, [from_json(each.encode(), type=kind) for each in convert(details.get(key, []), list[str])]
            )
        if found.verdict not in _PHRASES:  # Release 0.2.0 stored only counts.
            is_wrong = found.mismatches or found.has_drift
            found.verdict = schema.DIFFERS if is_wrong else schema.MATCHES if found.outputs else schema.UNCHECKED
        return found


_LISTS_OF_JSON: dict[str, Any] = {"errors": OutputError, "graph_errors": GraphError}


def worst_of(verdicts: list[str]) -> str | None:
    return next((each for each in WORST_FIRST if each in verdicts), None)


def percentage(share: float) -> str:
    return f"{share * 100:,.0f}%" if share >= 0.1 else f"{share * 100:.2g}%"


def share_words(share: float) -> str:
    """A percentage, or for a very small share a form such as `1e-6`."""
    return percentage(share) if share >= _SMALLEST_PERCENTAGE else f"{share:.0e}".replace("e-0", "e-")


def _near_one(cosine: float) -> str:
    """With enough digits to show how far from 1 it is."""
    digits = 1 - math.floor(math.log10(max(1 - cosine, 1e-8)))
    return f"{cosine:.{min(max(digits, 2), 7)}f}".rstrip("0").rstrip(".")
