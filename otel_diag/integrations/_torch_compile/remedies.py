"""Turns off the optimisations of Inductor that break a model.

For example, a pattern that fuses attention wrongly goes away with `torch._inductor.config.pattern_matcher = False`.
"""

from __future__ import annotations

from collections.abc import Iterator

from ..toolkit import PARTS, Invasiveness, Remedy

_OPTIMIZATIONS = (
    "pattern_matcher", "epilogue_fusion", "layout_optimization", "joint_graph_constant_folding", "inplace_buffers",
    "allow_buffer_reuse", "reorder_for_locality", "split_reductions", "use_post_grad_passes", "use_joint_graph_passes",
)  # fmt: skip


def remedies() -> Iterator[Remedy]:
    from torch._inductor import config

    code = f"import torch._inductor.config\n\nfor name in {PARTS}:\n    setattr(torch._inductor.config, name, False)\n"
    parts = [[each] for each in _OPTIMIZATIONS if getattr(config, each, False)]
    yield Remedy(f"Set {PARTS} to False in torch._inductor.config.", code, Invasiveness.OPTION, parts)
