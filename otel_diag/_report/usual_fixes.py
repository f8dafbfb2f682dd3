"""What each error code means, and the usual ways out. The summary, `--fix` and the manual take them from here.

None of them has been tested on the user's model, so a report gives one only for a fault that it surely fits.
"""

from __future__ import annotations

from typing import NamedTuple

LOST_STATE = [
    "take the state as an input and return the new state as an output, as in `y, state = model(x, state)`",
    "then let the caller keep the state between calls",
]
DATA_DEPENDENT_BRANCH = [
    "keep the value a tensor: compute both sides and choose with `torch.where`, or branch with `torch.cond`",
    "if it is a size, state its limits with `torch._check`; do not call `.item()`, `int()` or `.numpy()` on it",
]
WRONG_CAPTURE = [
    "keep the value a tensor: branch with `torch.where` or `torch.cond`, and use `x.shape[i]` for `len` or `int`",
    "for a write through a view or `.data`, assign the result of the op that is not in place",
]
FIXED_DIMENSION = [
    "use `x.shape[i]` or -1 in place of a constant, `len(x)` or `int(...)`, and a tensor op in place of a loop",
    "or else do not declare that dimension dynamic",
]
QUANTIZATION_ERROR = [
    "leave the nodes that add the most error unquantised, or use float16 in place of integers",
    "if the quantiser takes calibration data, give it real inputs, prepared exactly as they will be in use",
]
_HALF_PRECISION_ERROR = ["keep this node in float32"]
_UNSUPPORTED_OPERATOR = [
    "replace this op, or its dtype, with one that the target supports; for ONNX, a later opset may have it"
]

# By error code, or else by the class of the exception.
_BY_KIND = {
    "UNSUPPORTED_OPERATOR": _UNSUPPORTED_OPERATOR,
    "DIMENSION_FIXED": FIXED_DIMENSION,
    "ConstraintViolationError": FIXED_DIMENSION,
    "GuardOnDataDependentSymNode": DATA_DEPENDENT_BRANCH,
    "DataDependentOutputException": DATA_DEPENDENT_BRANCH,
    "PendingUnbackedSymbolNotFound": DATA_DEPENDENT_BRANCH,
}


class ErrorCode(NamedTuple):
    meaning: str
    fixes: dict[str, list[str]]  # By the situation that they fit, which is empty if they fit all.


ERROR_CODES = {
    "UNSUPPORTED_OPERATOR": ErrorCode(
        "The converter or the runtime has no implementation of the op, or none for these dtypes.",
        {
            "": _UNSUPPORTED_OPERATOR,
            "For a dtype": ["cast the inputs to float32, and cast the result back"],
            "For an op": ["try a later release, or give the converter a translation of your own"],
        },
    ),
    "DIMENSION_FIXED": ErrorCode(
        "A dimension that you declared dynamic has become a constant, or has been tied to another dimension. "
        "It is a failure if torch refuses the export, and a warning if the export succeeds.",
        {"": FIXED_DIMENSION},
    ),
    "NUMERIC_MISMATCH": ErrorCode(
        "The converted model runs, but an output is further from the original's than the tolerance allows.",
        {
            "If the report names a pass or a delegate": ["turn that off, or keep the node away from it"],
            "If the fault is in the capture": WRONG_CAPTURE,
            "If the model has state": LOST_STATE,
            "For float16": _HALF_PRECISION_ERROR,
            "For a quantised model": QUANTIZATION_ERROR,
        },
    ),
    "INVALID_ONNX_MODEL": ErrorCode(
        "onnx's checker or onnxruntime says that the model breaks the ONNX specification.",
        {"": ["cast the node's inputs to a dtype that the ONNX op takes", "or else try another opset or exporter"]},
    ),
    "CANNOT_RUN": ErrorCode(
        "The runtime refuses the converted model, or fails on an input that the original takes.",
        {
            "If it fails on every input": ["write the op in another way, or give it float32 inputs"],
            "If it fails only for other sizes": FIXED_DIMENSION,
        },
    ),
    "UNCHECKED": ErrorCode(
        "This warning says that a model could not be verified, and why.",
        {"": ["install the runtime beside the converter, convert on the CPU, and call `model.eval()` first"]},
    ),
    "ACCURACY_MISMATCH": ErrorCode(
        "Polygraphy's own comparison has found an output that differs.",
        {"": ["for two ONNX files, find the node with `otel-diag verify`"]},
    ),
}


def usual_fix(kind: str) -> list[str]:
    """`kind` is an error code or the full name of an exception's class."""
    return _BY_KIND.get(kind.rpartition(".")[2], [])


def usual_fix_of_mismatch(precision: str, step: str, *, has_node: bool) -> list[str]:
    """`step` is the call that made the model."""
    if precision == "quantised":
        return QUANTIZATION_ERROR[:1] if step == "quantize_dynamic" else QUANTIZATION_ERROR
    return _HALF_PRECISION_ERROR if precision == "float16" and has_node else []
