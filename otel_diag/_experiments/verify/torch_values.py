"""Reads the results of torch's nodes, and knows those that may differ from ONNX's without being wrong."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from .difference import Array, Difference

# These choose among elements, and may choose either of two that are equal.
_CHOOSING_OPS = ("topk", "sort", "argsort", "argmax", "argmin", "max", "min", "median", "mode", "kthvalue")

_SUMMING_OPS = ("sum", "mean", "nansum", "mm", "bmm", "matmul", "addmm", "baddbmm", "linear", "mv", "dot")
_ROUNDINGS_IN_A_SUM = 32


def to_array(value: Any) -> Array:
    """A tensor or a number as ONNX holds it, which for a complex one is as pairs. None for anything else."""
    if isinstance(value, bool | int | float):
        return np.asarray(value)
    if not isinstance(value, torch.Tensor) or value.dtype == torch.bfloat16 or value.is_sparse:
        return None
    tensor = value.detach().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy()


def is_rounding_of_sum(node: Any, interpreter: Any, wrong: Iterable[Difference]) -> bool:
    """Terms that cancel out leave a sum that is all rounding. Its error is measured against the terms."""
    args, kwargs = interpreter.fetch_args_kwargs_from_env(node)
    first = args[0] if _op_name(node) in _SUMMING_OPS else None
    if not isinstance(first, torch.Tensor) or not first.is_floating_point() or not first.numel():
        return False
    # With no negative number among its inputs, the op gives the sum of the sizes of its terms.
    sizes = node.target(*(each.abs() if isinstance(each, torch.Tensor) else each for each in args), **kwargs)
    # A sum of a lower precision is accumulated in float32.
    rounding = _ROUNDINGS_IN_A_SUM * torch.finfo(torch.promote_types(first.dtype, torch.float32)).eps
    bound = rounding * sizes.double().abs().nan_to_num(0, 0, 0).mean().item()
    return all(each.largest <= bound and not (each.specials or each.shapes) for each in wrong)


def _op_name(node: Any) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", ""))


def is_tie(node: Any, interpreter: Any, wrong: Sequence[tuple[Array, Array]]) -> bool:
    """Whether results that differ only pick other elements of the same value, or in an order that is left open."""
    name = _op_name(node)
    is_pooling = name.startswith(("max_pool", "adaptive_max_pool"))
    if not (is_pooling or name in _CHOOSING_OPS) or any(own.shape != other.shape for own, other in wrong):
        return False
    args, kwargs = interpreter.fetch_args_kwargs_from_env(node)
    parameters = node.target._schema.arguments
    named = {each.name: each.default_value for each in parameters} | kwargs
    named |= {each.name: value for each, value in zip(parameters, args, strict=False)}
    source = to_array(args[0])
    axis = named.get("dim")
    for own, other in wrong:
        if is_pooling:
            # An index counts through the last dimensions as if they were one.
            outer = source.shape[: -int(name.partition("pool")[2][0])]
            own, other, source = (each.reshape(*outer, -1) for each in (own, other, source))
            axis = -1
        elif axis is None:
            own, other, source = (each.reshape(-1) for each in (own, other, source))
        elif own.ndim < source.ndim:
            own, other = (np.expand_dims(each, axis) for each in (own, other))
        if own.dtype == np.int64 and (own.dtype != source.dtype or named.get("sorted", True)):
            if other.size and not 0 <= other.min() <= other.max() < source.shape[axis or 0]:
                return False
            own, other = (np.take_along_axis(source, each, axis or 0) for each in (own, other))
        elif named.get("sorted", True):
            return False
        if not named.get("sorted", True):
            own, other = (np.sort(each, axis or 0) for each in (own, other))
        if named.get("stable") or not np.array_equal(own, other, equal_nan=own.dtype.kind == "f"):
            return False
    return True
