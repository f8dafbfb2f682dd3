"""Keeps an op off a delegate, so that it runs in a portable kernel.

For example, XNNPACK's wrong softmax after a convolution goes away when `_softmax.default` is kept off it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ..toolkit import PARTS, Invasiveness, Remedy, change_of

_FUNCTIONS = {
    "to_edge_transform_and_lower": "executorch.exir.to_edge_transform_and_lower",
    "to_backend": "executorch.exir.EdgeProgramManager.to_backend",
}
_LINES = (
    f"ops = {PARTS}",
    'for partitioner in pytree.tree_leaves(arguments.get("partitioner")):',
    "    for op in ops:",
    '        getattr(partitioner, "target_partitioner_configs", {}).pop(op, None)',
)


def remedies(stage: str, partitioners: Sequence[Any]) -> Iterator[Remedy]:
    ops = sorted({op for each in partitioners for op in getattr(each, "target_partitioner_configs", ())})
    if ops:
        description = f"Keep {PARTS} off the delegate, by leaving it out of the partitioner's configs."
        code = change_of(_FUNCTIONS[stage], "keep_off_the_delegate", *_LINES)
        yield Remedy(description, code, Invasiveness.EQUIVALENT + 2, [[each] for each in ops])
