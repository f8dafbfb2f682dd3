"""What a comparison found. It holds no tensors, and needs no library, so that it can come from another process."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

# Takes a few words on what is being done now.
ShowProgress = Callable[[str], None]


class CannotCompare(Exception):
    """The message says why, in words for the user."""


@dataclass
class Mismatch:
    """A difference that reaches an output."""

    message: str
    node: str | int | None = None  # An FX node's name, or a position in the first ONNX model. None if it is not known.
    stage: str | None = None  # For an export, one of "capture", "lowering" and "optimiser".
    error: float | None = None
    is_not_finite: bool = False  # A NaN or an infinity has appeared or gone.
    tolerance: float | None = None
    group: list[int] = field(default_factory=list)  # The positions of all ONNX nodes that were compared as one with it.
    rewrites: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    is_invalid_model: bool = False  # There are no numbers at all, since the model breaks the rules of ONNX.


@dataclass
class Verification:
    """The result for one model."""

    compared: int = 0  # The nodes whose values were compared.
    nodes: int = 0
    has_compared_outputs: bool = False
    has_drift: bool = False  # The outputs differ, though no node is at fault.
    mismatches: list[Mismatch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # What could not be compared, and what differs without harm.
