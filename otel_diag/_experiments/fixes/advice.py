"""Chooses the usual way out of a fault that only a model's author can mend."""

from __future__ import annotations

from collections.abc import Sequence

from ... import _schema as schema
from ..._report import usual_fixes
from ..._report.analysis.findings import Finding
from ..verify.results import QUANTIZED
from .messages import JobFacts, Trial


def advice_for(job: JobFacts, findings: Sequence[Finding], failure: Trial) -> list[str]:
    usual = [usual_fixes.usual_fix(kind) for kind in (*(each.kind for each in findings), failure.error_type)]
    if failure.has_lost_state:
        return usual_fixes.LOST_STATE
    leaves_torch = failure.lines and failure.failure and {"numpy", "tolist"} & set(failure.failure.words)
    if leaves_torch or usual_fixes.DATA_DEPENDENT_BRANCH in usual:
        return usual_fixes.DATA_DEPENDENT_BRANCH
    if usual_fixes.FIXED_DIMENSION in usual:
        return usual_fixes.FIXED_DIMENSION
    if any(each.span.get(schema.VERIFY_STAGE) == "capture" for each in findings):
        return usual_fixes.WRONG_CAPTURE
    return usual_fixes.QUANTIZATION_ERROR if job.precision == QUANTIZED and job.has_bad_verdict else []
