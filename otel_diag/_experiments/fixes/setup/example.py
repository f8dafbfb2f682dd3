"""Enlarges an example whose dynamic dimension is 0 or 1, which torch takes for a constant.

For example, `input_ids` of the shape [1, 1] with a dynamic length becomes [1, 3].
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...verify.torch_reference import TorchReference
from ..applying import source_with_helpers
from ..remedy import Invasiveness, Remedy, change_of
from .entry import Entry


def enlarged(inputs: Any, sizes: dict[tuple[int, int], int]) -> Any:
    """`sizes` has the new size for the position of a tensor among the inputs, and one of its axes."""
    leaves, structure = pytree.tree_flatten(inputs)
    places = [place for place, each in enumerate(leaves) if torch.is_tensor(each)]
    for (position, axis), size in sizes.items():
        tensor = leaves[places[position]]
        if tensor.shape[axis] < 2:
            shape = [*tensor.shape[:axis], size, *tensor.shape[axis + 1 :]]
            leaves[places[position]] = tensor.expand(shape).clone() if tensor.numel() else tensor.new_zeros(shape)
    return pytree.tree_unflatten(leaves, structure)


def remedies(entry: Entry, reference: TorchReference) -> Iterator[Remedy]:
    values = reference.example.values
    tensors = [position for position, each in enumerate(values) if hasattr(each, "shape")]
    small = [each for each in reference.axes if values[each.input].shape[each.axis] < 2]
    # Dimensions that are not the same get other sizes, so that torch does not take them for one.
    kinds = list(dict.fromkeys(each.name or each.axis for each in small))
    sizes = {
        (tensors.index(each.input), each.axis): min(3 + kinds.index(each.name or each.axis), each.most or 1 << 30)
        for each in small
    }
    if sizes:
        lines = [
            f"names = [name for name in {tuple(dict.fromkeys([entry.args, entry.kwargs]))!r} if name in arguments]",
            f"arguments.update(zip(names, enlarged([arguments[name] for name in names], {sizes!r})))",
        ]
        code = f"{source_with_helpers(enlarged)}\n\n{change_of(entry.function, 'enlarge_the_example', *lines)}"
        axes = " and ".join(f"axis {each.axis} of {reference.input_names[each.input]}" for each in small[:4])
        description = f"Use an example that is larger than 1 in {axes}, since torch takes 0 and 1 for constants."
        yield Remedy(description, code, Invasiveness.SETUP, is_setup=True)
