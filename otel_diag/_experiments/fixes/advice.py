"""The usual ways out of the faults that only a model's author can mend."""

from __future__ import annotations

from collections.abc import Sequence

from ... import _schema as schema
from ..._report.analysis.findings import Finding
from ..verify.results import QUANTIZED
from .messages import JobFacts, Trial

_STATE = [
    "take the state as an input and return the new state as an output, as in `y, state = model(x, state)`",
    "then let the caller keep the state between calls",
]
_BRANCH = [
    "keep the value a tensor: compute both sides and choose with `torch.where`, or branch with `torch.cond`",
    "if it is a size, state its limits with `torch._check`; do not call `.item()`, `int()` or `.numpy()` on it",
]
_CAPTURE = [
    "keep the value a tensor: branch with `torch.where` or `torch.cond`, and use `x.shape[i]` for `len` or `int`",
    "for a write through a view or `.data`, assign the result of the op that is not in place",
]
_DIMENSION = [
    "use `x.shape[i]` or -1 in place of a constant, `len(x)` or `int(...)`, and a tensor op in place of a loop",
    "or else do not declare that dimension dynamic",
]
_QUANTISED = [
    "if the quantiser takes calibration data, give it real inputs, prepared exactly as they will be in use",
    "then leave the nodes that are named above unquantised, or use float16 in place of integers",
]
_DATA_DEPENDENT = ("GuardOnDataDependentSymNode", "DataDependentOutputException", "PendingUnbackedSymbolNotFound")


def advice_for(job: JobFacts, findings: Sequence[Finding], failure: Trial) -> list[str]:
    kinds = {each.kind.rpartition(".")[2] for each in findings} | {failure.error_type}
    if failure.has_lost_state:
        return _STATE
    leaves_torch = failure.lines and failure.failure and {"numpy", "tolist"} & set(failure.failure.words)
    if leaves_torch or not kinds.isdisjoint(_DATA_DEPENDENT):
        return _BRANCH
    if not kinds.isdisjoint(("DIMENSION_FIXED", "ConstraintViolationError")):
        return _DIMENSION
    if any(each.span.get(schema.VERIFY_STAGE) == "capture" for each in findings):
        return _CAPTURE
    return _QUANTISED if job.precision == QUANTIZED and job.has_bad_verdict else []
