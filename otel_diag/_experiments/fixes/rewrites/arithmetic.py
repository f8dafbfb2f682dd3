"""Equivalent forms of arithmetic and logic, without the arguments and dtypes that converters overlook.

For example, `torch.add(x, y, alpha=0.2)` becomes `x + y * 0.2`.
"""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor

from ..remedy import Invasiveness
from .shared import as_floats
from .table import form


@form("add sub subtract", Invasiveness.ARGUMENTS)
def without_alpha(op: Any, x: Tensor, other: Any, *, alpha: float = 1) -> Any:
    """Multiplies by `alpha` in a step of its own."""
    return NotImplemented if alpha == 1 else op(x, other * alpha)


@form("rsub", Invasiveness.ARGUMENTS)
def as_a_difference(op: Any, x: Tensor, other: Any, *, alpha: float = 1) -> Any:
    """Negates and adds."""
    return x * -alpha + other


@form("addmm baddbmm addmv")
def add_product(op: Any, x: Tensor, left: Tensor, right: Tensor, *, beta: float = 1, alpha: float = 1) -> Any:
    """Multiplies and adds in steps of their own."""
    return (left @ right) * alpha + x * beta if x.is_floating_point() else NotImplemented


@form("addcmul addcdiv")
def add_scaled(op: Any, x: Tensor, first: Tensor, second: Tensor, *, value: float = 1) -> Tensor:
    """Multiplies and adds in steps of their own."""
    return x + (first * second if op.__name__ == "addcmul" else first / second) * value


@form("lerp")
def lerp(op: Any, start: Tensor, end: Tensor, weight: Any) -> Tensor:
    """Interpolates with a product and a sum."""
    return start + (end - start) * weight


@form("add sub mul div maximum minimum where eq ne lt le gt ge", Invasiveness.LAYOUT + 1)
def on_broadcast_inputs(op: Any, *args: Any, **kwargs: Any) -> Any:
    """Expands the inputs to the shape of the result first."""
    if not all(map(torch.is_tensor, args)) or len({tuple(map(int, each.shape)) for each in args}) < 2:
        return NotImplemented
    zeros = functools.reduce(torch.add, (torch.zeros_like(each, dtype=torch.float32) for each in args))
    return op(*(each.expand_as(zeros) for each in args), **kwargs)


@form("__floordiv__ floor_divide div")
def floor_divide(op: Any, x: Tensor, other: Any, *, rounding_mode: str | None = None) -> Any:
    """Divides as floats, and then rounds. Integers must stay below 16,777,216."""
    if op.__name__ == "div" and rounding_mode is None:
        return NotImplemented
    quotient = (x if x.is_floating_point() else x.float()) / other
    rounded = quotient.sign() * quotient.abs().floor() if rounding_mode == "trunc" else quotient.floor()
    return rounded.to(other.dtype if torch.is_tensor(other) and other.is_floating_point() else x.dtype)


@form("remainder fmod __mod__")
def remainder(op: Any, x: Tensor, other: Any) -> Tensor:
    """Computes the remainder from a division. Integers must stay below 16,777,216."""
    return x - floor_divide(op, x, other, rounding_mode="trunc" if op.__name__ == "fmod" else "floor") * other


@form("pow square")
def small_power(op: Any, x: Any, exponent: Any = 2) -> Any:
    """Multiplies repeatedly."""
    return (
        functools.reduce(torch.mul, [x] * int(exponent))
        if type(exponent) in (int, float) and exponent in (1, 2, 3, 4) and x.dtype != torch.bool
        else NotImplemented
    )


@form("round")
def round_to_decimals(op: Any, x: Tensor, *, decimals: int = 0) -> Any:
    """Scales before and after rounding."""
    return (x * 10.0**decimals).round() / 10.0**decimals if decimals else NotImplemented


@form("abs sign trunc frac")
def from_the_sign(op: Any, x: Tensor) -> Tensor:
    """Computes the op with comparisons."""
    sign = (x > 0).to(x.dtype) - (x < 0).to(x.dtype)
    if op.__name__ in ("abs", "sign"):
        return x * sign if op.__name__ == "abs" else sign
    whole = (x * sign).floor() * sign
    return whole if op.__name__ == "trunc" else x - whole


@form("copysign")
def copysign(op: Any, x: Tensor, other: Tensor) -> Tensor:
    """Chooses the sign with `where`."""
    size = as_floats(x).abs()
    return torch.where((other < 0) | (1 / other < 0), -size, size)


@form("maximum minimum fmax fmin max min")
def larger_or_smaller(op: Any, x: Tensor, other: Any = None, *_: Any, **__: Any) -> Any:
    """Chooses with `where`."""
    if not torch.is_tensor(other):
        return NotImplemented
    is_chosen = (x > other) if "max" in op.__name__ else (x < other)
    return torch.where(is_chosen | (other != other if op.__name__[0] == "f" else x != x), x, other)


@form("logical_xor logical_or logical_and __xor__ __or__ __and__ bitwise_xor bitwise_or bitwise_and add mul")
def logic_by_counting(op: Any, x: Tensor, other: Any) -> Any:
    """Combines the masks by counting."""
    if not (torch.is_tensor(other) and x.dtype == other.dtype == torch.bool):
        return NotImplemented
    count = x.float() + other.float()
    return count == 1 if "xor" in op.__name__ else count > (0.5 if "or" in op.__name__ or op.__name__ == "add" else 1.5)


@form("__and__ bitwise_and __rshift__ bitwise_right_shift __lshift__ bitwise_left_shift")
def bits_by_division(op: Any, x: Tensor, number: Any) -> Any:
    """Shifts and masks bits by multiplying and dividing. The values must stay below 16,777,216."""
    if type(number) is not int or number < 0:
        return NotImplemented
    values = x.float()
    if "and" not in op.__name__:
        return (
            (values * 2.0 ** (number if "lshift" in op.__name__ or "left" in op.__name__ else -number))
            .floor()
            .to(x.dtype)
        )
    bits = [2.0**at for at in range(number.bit_length()) if number >> at & 1]
    return sum((((values / bit).floor() - (values / bit / 2).floor() * 2) * bit for bit in bits), values * 0).to(
        x.dtype
    )


@form("masked_fill")
def masked_fill(op: Any, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    """Fills with `where`."""
    return torch.where(mask, torch.as_tensor(value, dtype=x.dtype), x)


@form("nan_to_num")
def nan_to_num(op: Any, x: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Tensor:
    """Replaces NaN and infinities with `where`."""
    limit = torch.finfo(x.dtype).max
    x = torch.where(x > limit, limit if posinf is None else posinf, x)
    return torch.where(x != x, nan, torch.where(x < -limit, -limit if neginf is None else neginf, x))


@form("isnan isinf isfinite")
def is_special(op: Any, x: Tensor) -> Tensor:
    """Finds NaN and infinities by comparing."""
    limit = torch.finfo(x.dtype).max
    return x != x if op.__name__ == "isnan" else x.abs() > limit if op.__name__ == "isinf" else x.abs() <= limit


@form("isin")
def isin(op: Any, x: Tensor, values: Tensor) -> Tensor:
    """Compares each element with each value."""
    return (x.unsqueeze(-1) == values.flatten()).float().sum(-1) > 0


@form("bucketize searchsorted")
def bucketize(op: Any, first: Tensor, second: Tensor, *, right: bool = False, out_int32: bool = False) -> Tensor:
    """Counts the boundaries below each value."""
    x, boundaries = (first, second) if op.__name__ == "bucketize" else (second, first)
    boundaries = boundaries if boundaries.dim() == 1 else boundaries.unsqueeze(-2)
    is_below = boundaries <= x.unsqueeze(-1) if right else boundaries < x.unsqueeze(-1)
    return is_below.float().sum(-1).to(torch.int32 if out_int32 else torch.int64)
