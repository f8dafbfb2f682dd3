"""Equivalent forms of reductions and running sums.

For example, `x.std(1)` becomes `(((x - mean) ** 2).sum(1) / (count - 1)).sqrt()`.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..remedy import Invasiveness
from .shared import one_hot, reduced_axes
from .table import form


@form("amax amin sum mean", Invasiveness.ARGUMENTS)
def over_named_axes(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Names the axes that are reduced."""
    return NotImplemented if dim else op(x, reduced_axes(x, dim), keepdim)


@form("max min amax amin")
def extreme_of_last_axis(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
    """Moves the axis to the end, and finds the values and their indices apart."""
    if not isinstance(dim, int):
        return NotImplemented
    is_max = "max" in op.__name__
    last = (x.float() if x.dtype in (torch.bool, torch.uint8) else x).movedim(dim, -1)
    values = (last.amax if is_max else last.amin)(-1, keepdim=True).to(x.dtype)
    indices = (last.argmax if is_max else last.argmin)(-1, keepdim=True)
    pair = [each.movedim(-1, dim) if keepdim else each.squeeze(-1) for each in (values, indices)]
    return pair[0] if op.__name__[0] == "a" else getattr(torch.return_types, op.__name__)(pair)


@form("amax amin")
def one_axis_at_a_time(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Uses `max` or `min`, along one axis after another."""
    for axis in reversed(reduced_axes(x, dim)):
        x = (x.max if op.__name__ == "amax" else x.min)(axis, keepdim).values
    return x


@form("aminmax")
def aminmax(op: Any, x: Tensor, *, dim: Any = None, keepdim: bool = False) -> Any:
    """Finds the minimum and the maximum apart."""
    axes = reduced_axes(x, dim)
    return torch.return_types.aminmax([x.amin(axes, keepdim), x.amax(axes, keepdim)])


@form("argmax argmin")
def first_extreme(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Finds the first position of the extreme value by comparing."""
    last = (x.flatten() if dim is None else x.movedim(dim, -1)).float() * (1 if op.__name__ == "argmax" else -1)
    positions = torch.arange(last.shape[-1], dtype=torch.float32)
    is_extreme = (last == last.amax(-1, keepdim=True)) | (last != last)
    first = -torch.where(is_extreme, -positions, -math.inf).amax(-1)
    return (first.unsqueeze(dim) if keepdim else first).long()


@form("var std var_mean std_mean")
def spread(
    op: Any, x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, correction: Any = None
) -> Any:
    """Computes the variance from two means."""
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)
    axes = reduced_axes(x, dim)
    centred = x - x.mean(axes, keepdim=True)
    count = math.prod(x.shape[axis] for axis in axes) - (int(unbiased) if correction is None else correction)
    variance = (centred * centred).sum(axes, keepdim) / count
    result = variance.sqrt() if "std" in op.__name__ else variance
    return (result, x.mean(axes, keepdim)) if "mean" in op.__name__ else result


@form("norm linalg_norm linalg_vector_norm")
def norm(op: Any, x: Tensor, p: Any = None, dim: Any = None, keepdim: bool = False, ord: Any = None, **_: Any) -> Any:
    """Computes the norm from a sum."""
    power, axes = next(each for each in (ord, p, 2) if each not in (None, "fro")), reduced_axes(x, dim)
    if not power or (op.__name__ == "linalg_norm" and len(axes) == 2 and {p, ord} - {None, "fro"}):
        return NotImplemented  # It counts the elements, or is a norm of matrices.
    if abs(power) == math.inf:
        return x.abs().amax(axes, keepdim) if power > 0 else x.abs().amin(axes, keepdim)
    return (x * x).sum(axes, keepdim).sqrt() if power == 2 else (x.abs() ** power).sum(axes, keepdim) ** (1 / power)


@form("logsumexp")
def logsumexp(op: Any, x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    """Computes logsumexp around the maximum."""
    peak = x.amax(dim, keepdim=True).clamp(min=torch.finfo(x.dtype).min)
    return (x - peak).exp().sum(dim, keepdim).log() + peak.sum(dim, keepdim)


@form("any all count_nonzero")
def by_counting(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Counts the true elements."""
    is_counted = x == 0 if op.__name__ == "all" else x if x.dtype == torch.bool else x != 0
    count = is_counted.float().sum(reduced_axes(x, dim), keepdim)
    return count.long() if op.__name__ == "count_nonzero" else count > 0 if op.__name__ == "any" else count == 0


@form("nansum nanmean")
def without_nan(op: Any, x: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """Replaces NaN with zero, and sums."""
    axes = reduced_axes(x, dim)
    total = torch.where(x == x, x, torch.zeros_like(x)).sum(axes, keepdim)
    return total if op.__name__ == "nansum" else total / (x == x).to(x.dtype).sum(axes, keepdim)


@form("cumsum")
def cumsum(op: Any, x: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """Multiplies by a triangular matrix of ones."""
    dtype = dtype or (x.dtype if x.is_floating_point() else torch.int64)
    positions = torch.arange(x.shape[dim])
    triangle = (positions.unsqueeze(1) <= positions.unsqueeze(0)).float()
    return (x.to(dtype).float().movedim(dim, -1).unsqueeze(-2) @ triangle).squeeze(-2).movedim(-1, dim).to(dtype)


@form("cumprod prod")
def running_product(op: Any, x: Tensor, dim: int, keepdim: bool = False) -> Tensor:
    """Multiplies by shifted copies, for the example's length of that axis."""
    x, length, shift = x if x.is_floating_point() else x.long(), int(x.shape[dim]), 1
    while shift < length:
        x = x * torch.cat([torch.ones_like(x.narrow(dim, 0, shift)), x.narrow(dim, 0, length - shift)], dim)
        shift *= 2
    return x if op.__name__ == "cumprod" else x.narrow(dim, length - 1, 1) if keepdim else x.select(dim, length - 1)


@form("cummax cummin logcumsumexp")
def over_each_prefix(op: Any, x: Tensor, dim: int) -> Any:
    """Reduces each prefix under a triangular mask."""
    sign = -1 if op.__name__ == "cummin" else 1
    positions = torch.arange(x.shape[dim], dtype=torch.float32)
    is_in_prefix = positions.unsqueeze(0) <= positions.unsqueeze(1)
    prefixes = torch.where(is_in_prefix, x.movedim(dim, -1).unsqueeze(-2).float() * sign, -math.inf)
    if op.__name__ == "logcumsumexp":
        return logsumexp(op, prefixes, -1).movedim(-1, dim)
    peak = prefixes.amax(-1, keepdim=True)
    indices = torch.where((prefixes == peak) & is_in_prefix, positions, -1.0).amax(-1).long()
    pair = [(peak.squeeze(-1) * sign).to(x.dtype).movedim(-1, dim), indices.movedim(-1, dim)]
    return getattr(torch.return_types, op.__name__)(pair)


@form("diff")
def diff(op: Any, x: Tensor, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    """Subtracts two slices."""
    x = torch.cat([each for each in (prepend, x, append) if each is not None] if n else [x], dim).movedim(dim, -1)
    for _ in range(n):
        x = x[..., 1:] != x[..., :-1] if x.dtype == torch.bool else x[..., 1:] - x[..., :-1]
    return x.movedim(-1, dim)


@form("bincount")
def bincount(op: Any, x: Tensor, weights: Any = None, minlength: int = 0) -> Any:
    """Counts by comparing. No value may reach `minlength`."""
    if not minlength:
        return NotImplemented
    hits = one_hot(x, minlength).float()
    if weights is None:
        return hits.sum(0).long()
    return (hits * (weights if weights.dtype == torch.float32 else weights.double()).unsqueeze(1)).sum(0)


@form("histc")
def histc(op: Any, x: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    """Counts by comparing."""
    x = x.flatten()
    if min == max:
        is_flat = (x.amin(0) == x.amax(0)).to(x.dtype)
        min, max = x.amin(0) - is_flat, x.amax(0) + is_flat
    hits = one_hot(((x - min) * bins / (max - min)).floor().clamp(max=bins - 1), bins)
    return (hits & (x <= max).unsqueeze(1)).to(x.dtype).sum(0)
