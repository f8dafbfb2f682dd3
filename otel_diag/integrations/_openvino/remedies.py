"""The options of OpenVINO that may mend a model.

For example, a CPU that computes in bfloat16 by default is told to use float32.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..toolkit import Fault, Invasiveness, Remedy, change_of


def remedies(fault: Fault) -> Iterator[Remedy]:
    if fault.is_mismatch and fault.stages[-1].name == "compile_model":
        line = 'arguments["config"] = {**(arguments.get("config") or {}), "INFERENCE_PRECISION_HINT": "f32"}'
        # `openvino.compile_model` calls this method too.
        code = change_of("openvino.Core.compile_model", "compute_in_float32", line)
        yield Remedy('Compile with config={"INFERENCE_PRECISION_HINT": "f32"}.', code, Invasiveness.PASS)
