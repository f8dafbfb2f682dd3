"""Rewrites that run a call in a dtype for which the target has a kernel.

For example, `torch.atan(x)` on float64 becomes `torch.atan(x.float()).double()`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from ..remedy import Invasiveness
from .table import form


def cast_around(op: Any, args: Any, kwargs: Any, dtype: Any, is_cast: Callable[[int, Tensor], bool]) -> Any:
    """Casts the chosen tensors, and gives the result the dtype that it had."""
    leaves, structure = pytree.tree_flatten((args, kwargs))
    places = [place for place, each in enumerate(leaves) if torch.is_tensor(each)]
    chosen = [at for number, at in enumerate(places) if leaves[at].dtype != dtype and is_cast(number, leaves[at])]
    if not chosen or "dtype" in kwargs or op.__name__ in ("__getitem__", "__setitem__"):
        return NotImplemented
    own = functools.reduce(torch.promote_types, (leaves[place].dtype for place in chosen))
    others = [leaves[place].dtype for place in places if leaves[place].is_floating_point() and place not in chosen]
    own = others[0] if others and not own.is_floating_point else own
    if not own.is_floating_point and op.__name__ in ("sum", "cumsum", "prod", "cumprod"):
        own = torch.int64
    args, kwargs = structure.unflatten(each.to(dtype) if at in chosen else each for at, each in enumerate(leaves))
    return pytree.tree_map_only(Tensor, lambda each: each.to(own) if each.dtype == dtype else each, op(*args, **kwargs))


@form("", Invasiveness.CAST)
def in_float32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes in float32, and casts the result back."""
    return cast_around(op, args, kwargs, torch.float32, lambda _, each: each.is_floating_point())


@form("", Invasiveness.CAST)
def with_int64_indices(op: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """Casts the indices or labels to int64."""
    small = (torch.uint8, torch.int8, torch.int16, torch.int32)
    if not any(torch.is_tensor(each) and each.dtype in small for each in pytree.tree_leaves(args)):
        return NotImplemented
    args = pytree.tree_map_only(Tensor, lambda each: each.long() if each.dtype in small else each, args)
    return op(x, *args, **kwargs)


@form("", Invasiveness.CAST)
def in_int32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes in int32, and casts the result back. The values must fit into 32 bits."""
    is_masked = op.__name__ in ("where", "masked_fill")
    mask = int(op.__name__ == "masked_fill" or op is Tensor.where) if is_masked else None
    return cast_around(
        op,
        args,
        kwargs,
        torch.int32,
        lambda at, each: at != mask and not (each.is_floating_point() or each.is_complex()),
    )


@form("", Invasiveness.CAST)
def integers_in_float32(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes in float32, and casts the result back. Integers must stay below 16,777,216."""
    if all(each.is_floating_point() for each in pytree.tree_leaves(args) if torch.is_tensor(each)):
        return NotImplemented
    return cast_around(op, args, kwargs, torch.float32, lambda _, each: not each.is_complex())


@form("", Invasiveness.CAST)
def on_float32_inputs(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Casts the integer inputs to float32, which the result is anyway."""
    if all(each.is_floating_point() for each in pytree.tree_leaves(args) if torch.is_tensor(each)):
        return NotImplemented
    return op(
        *pytree.tree_map_only(Tensor, lambda each: each if each.is_floating_point() else each.float(), args), **kwargs
    )


@form("", Invasiveness.CAST)
def with_float_numbers(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Writes whole numbers as floats."""
    factors = {
        name: float(each) for name, each in kwargs.items() if name in ("alpha", "beta", "value") and type(each) is int
    }
    return op(*args, **kwargs | factors) if factors else NotImplemented


@form("where pow remainder fmod maximum minimum eq ne lt le gt ge", Invasiveness.ARGUMENTS)
def with_tensors_for_numbers(op: Any, *args: Any) -> Any:
    """Passes each number as a tensor."""
    values = args[1:] if op.__name__ == "where" and args[0].dtype == torch.bool else args
    if all(map(torch.is_tensor, values)):
        return NotImplemented
    dtype = torch.result_type(*(each for each in values if getattr(each, "dtype", None) != torch.bool))
    return op(*(each if torch.is_tensor(each) else torch.tensor(each, dtype=dtype) for each in args))


@form("sum mean cumsum prod cumprod softmax log_softmax", Invasiveness.CAST)
def cast_first(op: Any, x: Tensor, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Casts the input, in place of the argument `dtype`."""
    return NotImplemented if dtype is None else op(x.to(dtype), *args, **kwargs).to(dtype)


@form("eye zeros ones full zeros_like ones_like full_like", Invasiveness.CAST)
def cast_afterwards(op: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """Makes the tensor in float32, and then casts it."""
    return NotImplemented if dtype in (None, torch.float32) else op(*args, dtype=torch.float32, **kwargs).to(dtype)


@form("", Invasiveness.WORKAROUND)
def in_float64(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Computes in float64, and casts the result back."""
    return cast_around(op, args, kwargs, torch.float64, lambda _, each: each.is_floating_point())
