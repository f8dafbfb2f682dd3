"""What the search for a fix and its helper say to each other. None of it holds a tensor."""

from __future__ import annotations

from ..._codec import Struct
from ..._conversion.original import Place
from ..._source.signature import Signature
from .remedy import Remedy

MISMATCH = "mismatch"  # The kind of a `Signature` for wrong numbers.


class JobFacts(Struct):
    """One conversion of the program's."""

    number: int
    root: int  # The conversion that began with the original model.
    has_failed: bool
    has_bad_verdict: bool
    is_running: bool  # The program never came back from it.
    precision: str  # That of its verdict.
    places: list[Place]  # The program's calls that have led to it.
    capture: str  # The function that runs the model's code. It is empty for `torch.compile` and for an ONNX original.
    failures: list[str]  # The ids of the recorded failures.
    seconds_spent: float  # On finding the nodes, in the program.


class Program(Struct):
    jobs: list[JobFacts]
    arguments: list[str]  # Those of Python, from the script on.
    python: list[str]  # With its flags.
    imports_torch: bool


class Site(Struct, frozen=True):
    """The calls of one torch function at one line of the model."""

    name: str
    source: str | None
    blamed: str | None = None  # The line that a finding gives, if `source` is in a helper that models share.


class Question(Struct, omit_defaults=True):
    job: int = 0
    remedies: list[Remedy] = []
    sites: list[Site] = []  # With any, a trial converts only those calls.
    recorded_with: int = 0  # The calls at the sites are those that the model makes with so many of the remedies.
    is_search: bool = False  # Only the `share` is measured, and every second input is left for the confirmation.
    wants_costs: bool = False
    message: str = ""
    is_mismatch: bool = False


class Costs(Struct):
    """Those of an ONNX model."""

    bytes: int
    seconds: float
    reduced_weights: int  # The weights that have less than 32 bits.
    source_bytes: int


class Trial(Struct, omit_defaults=True):
    failure: Signature | None = None
    message: str = ""
    error_type: str = ""
    lines: list[str] = []  # The model's lines in the traceback.
    share: float = 0.0  # The largest error of an output, as a share of the tolerance.
    errors: list[str] = []  # The outputs' errors in words.
    inputs: int = 0
    runtime: str = ""
    unchecked: str = ""  # Why the numbers were not compared, though the conversion has worked.
    has_lost_state: bool = False
    costs: Costs | None = None
    memory: int = 0  # That of the worker.

    @property
    def has_passed(self) -> bool:
        return self.failure is None

    @property
    def is_mismatch(self) -> bool:
        return self.failure is not None and self.failure.kind == MISMATCH
