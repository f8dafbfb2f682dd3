"""Converts a model in float32 when the runtime lacks the model's own dtype.

For example, transformers loads many models in bfloat16, for which onnxruntime has few kernels on the CPU.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ...verify.torch_reference import TorchReference
from ..remedy import Invasiveness, Remedy
from .entry import Entry


def model_in_float32(model: Any) -> Any:
    """Convert the model in float32, as after `model.float()`."""
    own = next(each.dtype for each in model.parameters() if each.is_floating_point())

    def cast(values: Any, dtype: Any) -> Any:
        return pytree.tree_map_only(
            torch.Tensor, lambda each: each.to(dtype) if each.is_floating_point() else each, values
        )

    model = copy.deepcopy(model).float()
    model.register_forward_pre_hook(lambda _, *inputs: cast(inputs, torch.float32), with_kwargs=True)
    if own != torch.bfloat16:  # NumPy has no bfloat16, so such outputs could not be read.
        model.register_forward_hook(lambda _, __, outputs: cast(outputs, own))
    return model


def remedies(entry: Entry, reference: TorchReference) -> Iterator[Remedy]:
    weights = [each for each in reference.model.parameters() if each.is_floating_point()]
    if sum(each.numel() * (-1 if each.dtype == torch.float32 else 1) for each in weights) > 0:
        lines = [
            f"for name in {{{entry.args!r}, {entry.kwargs!r}}} & arguments.keys():",
            "    arguments[name] = pytree.tree_map(",
            "        lambda each: each.float() if getattr(each, 'dtype', None) == torch.bfloat16 else each,",
            "        arguments[name],",
            "    )",
        ]
        is_bfloat16 = any(each.dtype == torch.bfloat16 for each in weights)  # No runtime can be fed that from NumPy.
        yield entry.changing_model(model_in_float32, Invasiveness.CAST - 1, *lines * is_bfloat16)
