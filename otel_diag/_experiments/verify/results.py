"""What the program and its helper say to each other about an artifact. None of it holds a tensor."""

from __future__ import annotations

from ..._codec import Struct
from ..._conversion.sources.source import NoGraph
from ..._journal.verdicts import Verification
from ..._source.origin import Origin

QUANTIZED = "quantised"
APPROXIMATE = "approximate"
# The share by which an output may differ, by the precision in which the artifact computes. The finest comes first.
DEFAULT_TOLERANCES = {
    "float64": 1e-6,
    "float32": 1e-4,
    APPROXIMATE: 1e-2,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    QUANTIZED: 0.25,
}
EXPORTERS_OPTIMIZER = "the exporter's optimiser (optimize=False)"  # A switch, whose rewrites are recorded.
FULL_PRECISIONS = ("float64", "float32")
CALIBRATION_BATCHES = 4  # A verdict rests on so many.
COPY_IN_DOUBT = (
    "it differs from the helper's copy of the model, but a new conversion of that copy does not; "
    "without fork, the copy may lack state of your program, such as a cache, a patch or the order of a set"
)


class CannotCompare(NoGraph):
    """The message says why, in words for the user."""


class Ports(Struct):
    """The names that an ONNX model has for the original's inputs and outputs. Inputs are given by their positions."""

    inputs: dict[str, int] = {}
    outputs: list[str] = []
    approximations: int = 0  # How many of its functions the original itself computes approximately.


class Subject(Struct):
    """One artifact, with all that a helper needs to judge it anew."""

    name: str
    path: str = ""  # It is empty for the artifact that the helper was started with.
    parent: str = ""  # The ONNX file that a step made this one from.
    ports: Ports | None = None  # Those of that file.
    calibration: list[str] = []  # Files with the inputs that a quantiser has measured its ranges on.
    run: str = ""  # A file with one of the program's own runs. The verdict is then on that run alone.
    is_rerun: bool = False  # That run was another artifact's, so only its inputs count.
    precision: str = ""  # That of the run, where the program has loaded the artifact with a lower one.
    has_crashed: bool = False  # To run it again would only end the worker.
    is_varied: bool = True
    has_trials: bool = True  # False if the converter's driver cannot repeat what made the artifact.
    is_own_edit: bool = False  # The program itself has changed the parent, perhaps into another model on purpose.
    has_tracer_warnings: bool = False


class Judgement(Struct):
    """The helper's answer."""

    verification: Verification
    ports: Ports | None = None
    path: str = ""  # That of the artifact, if it is an ONNX model.
    crash: str | None = None  # The signal of which the runtime has died.
    is_invalid_model: bool = False
    is_inherited: bool = False  # The parent differs on the same input.
    is_beyond_search: bool = False  # No node can be at fault, or the artifact has a form for which there are no trials.
    has_only_run_failed: bool = False  # The artifact is right on that input when it is loaded with default options.
    doubtful_lines: list[str] | None = None  # The TracerWarnings at any other line are cleared.


class LineFault(Struct):
    """A fault that is in no node, since the captured graph is not the model."""

    origin: Origin
    message: str
    is_confirmed: bool = True


class CaptureCheck(Struct):
    """Whether the fault lies before the converter's own work."""

    is_at_fault: bool = False
    lines: list[LineFault] = []
    step: str = ""  # The call that has changed the captured graph.


def coarsest(*precisions: str | None) -> str:
    return next((name for name in reversed(DEFAULT_TOLERANCES) if name in precisions), "float32")
