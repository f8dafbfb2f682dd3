"""Turns off the graph optimisations of onnxruntime that break a model.

For example, a fusion that loses a cast is turned off with `disabled_optimizers=["DivMulFusion"]`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._experiments.fixes.remedy import PARTS, Invasiveness, Remedy, change_of

_SESSION = "onnxruntime.InferenceSession.__init__"


def remedies(optimizations: Sequence[str]) -> Iterator[Remedy]:
    """A rewrite comes first, since its file works in any session."""
    line = f'arguments["disabled_optimizers"] = {{*(arguments.get("disabled_optimizers") or ()), *{PARTS}}}'
    yield Remedy(
        f"Turn off {PARTS} with `disabled_optimizers` in each InferenceSession that loads the model.",
        change_of(_SESSION, "disable_optimizers", line),
        Invasiveness.OPTION,
        [[each] for each in optimizations],
        is_for_every_call=True,
    )
    lines = [
        "import onnxruntime",
        'options = arguments["sess_options"] = arguments.get("sess_options") or onnxruntime.SessionOptions()',
        "options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL",
    ]
    yield Remedy(
        "Turn off all graph optimisations in each InferenceSession that loads the model.",
        change_of(_SESSION, "disable_all_optimizers", *lines),
        Invasiveness.OTHER_TOOL + 1,
        is_for_every_call=True,
    )
