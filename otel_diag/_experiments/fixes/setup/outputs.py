"""Flattens the outputs that are objects, which no capture can return.

For example, a `DynamicCache` becomes a tuple of the keys and the values of its layers.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...verify.torch_reference import TorchReference, tensors_inside
from ..remedy import Remedy
from .entry import Entry


def with_flat_outputs(model: Any) -> Any:
    """Return the tensors inside each output that is an object, such as a cache, in place of that object."""
    model = copy.deepcopy(model)

    def flat(value: Any) -> Any:
        return value if torch.is_tensor(value) else tuple(tensors_inside(value)) or value

    model.register_forward_hook(lambda _, __, outputs: pytree.tree_map(flat, outputs))
    return model


def remedies(entry: Entry, reference: TorchReference) -> Iterator[Remedy]:
    if reference.has_objects_among_outputs:
        yield entry.changing_model(with_flat_outputs)
