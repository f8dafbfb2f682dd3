"""Has a transformers model compute attention with plain ops.

For example, T5's export fails with "Cannot view a tensor" under the default, `sdpa`, and works under `eager`.
"""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from ...verify.torch_reference import TorchReference
from ..remedy import Invasiveness, Remedy
from .entry import Entry


def with_eager_attention(model: Any) -> Any:
    """Load the model with attn_implementation="eager"."""
    model = copy.deepcopy(model)
    for module in model.modules():
        if hasattr(getattr(module, "config", None), "_attn_implementation"):
            module.config._attn_implementation = "eager"
    return model


def remedies(entry: Entry, reference: TorchReference) -> Iterator[Remedy]:
    configs = (getattr(each, "config", None) for each in reference.model.modules())
    if any(getattr(each, "_attn_implementation", "eager") != "eager" for each in configs):
        yield entry.changing_model(with_eager_attention, Invasiveness.SETUP + 1)
