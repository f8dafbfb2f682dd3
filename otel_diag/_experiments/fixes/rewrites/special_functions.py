"""Equivalent forms of special functions, from `exp` and `log`. Those that use a series are as exact as float32.

For example, `torch.logaddexp(a, b)` becomes `max(a, b) + log(1 + exp(-abs(a - b)))`.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .shared import as_floats
from .table import form


@form("logaddexp")
def logaddexp(op: Any, x: Tensor, other: Tensor) -> Tensor:
    """Computes logaddexp around the larger input."""
    return torch.maximum(x, other) + (1 + torch.where(x == other, 0.0, -(x - other).abs()).exp()).log()


@form("log1p log2 log10 expm1 exp2 special_expm1 special_log1p sinh cosh tan")
def from_exp_and_log(op: Any, x: Tensor) -> Tensor:
    """Computes the function from exp, log, sin and cos."""
    name, is_small = op.__name__.removeprefix("special_"), x.abs() < 0.01
    if name in ("log2", "log10"):
        return x.log() / math.log(int(name[3:]))
    if name == "log1p":
        return torch.where(is_small, x * (1 - x * (0.5 - x / 3)), (1 + x).log())
    if name == "expm1":
        return torch.where(is_small, x * (1 + x * (0.5 + x / 6)), x.exp() - 1)
    if name == "sinh":
        return torch.where(is_small, x * (1 + x * x / 6), (x.exp() - (-x).exp()) / 2)
    if name == "cosh":
        return (x.exp() + (-x).exp()) / 2
    return x.sin() / x.cos() if name == "tan" else (x * math.log(2)).exp()


@form("asinh arcsinh acosh arccosh atanh arctanh")
def inverse_hyperbolic(op: Any, x: Tensor) -> Tensor:
    """Computes the function from log and sqrt."""
    x = as_floats(x)
    wide = x if x.dtype == torch.float64 else x.float()
    if "sinh" in op.__name__:
        result = torch.where(wide < 0, -1.0, 1.0) * (wide.abs() + (wide * wide + 1).sqrt()).log()
    elif "cosh" in op.__name__:
        return (wide + (wide * wide - 1).sqrt()).log().to(x.dtype)
    else:
        result = ((1 + wide) / (1 - wide)).log() / 2
    return torch.where(wide.abs() < 1e-3, wide, result).to(x.dtype)


@form("atan arctan")
def atan(op: Any, x: Tensor) -> Tensor:
    """Computes atan by halving the angle, and then from its series."""
    for _ in range(3):
        x = x.clamp(-1e18, 1e18) / (1 + (1 + x.clamp(-1e18, 1e18) ** 2).sqrt())
    square = x * x
    return 8 * x * (1 - square * (1 / 3 - square * (1 / 5 - square * (1 / 7 - square / 9))))


@form("atan2 arctan2")
def atan2(op: Any, y: Tensor, x: Tensor) -> Tensor:
    """Computes atan2 by quadrants."""
    side = torch.where((y < 0) | (1 / y < 0), -1.0, 1.0)
    angle = atan(op, y / torch.where(x == 0, 1.0, x)) + torch.where(x < 0, side * math.pi, 0.0)
    return torch.where(x == 0, torch.where(y == 0, 0.0, side * math.pi / 2), angle)


@form("asin arcsin acos arccos")
def inverse_sine(op: Any, x: Tensor) -> Tensor:
    """Computes the function from the series of atan."""
    angle = 2 * atan(op, x / (1 + ((1 - x) * (1 + x)).sqrt()))
    return angle if "sin" in op.__name__ else math.pi / 2 - angle


@form("hypot")
def hypot(op: Any, x: Tensor, other: Tensor) -> Tensor:
    """Takes the square root of the sum of squares."""
    return (x * x + other * other).sqrt()


@form("xlogy special_xlogy")
def xlogy(op: Any, x: Tensor, other: Tensor) -> Tensor:
    """Computes xlogy from log."""
    return torch.where(x == 0, 0.0, x * other.log())


@form("sinc special_sinc")
def sinc(op: Any, x: Tensor) -> Tensor:
    """Computes sinc from sin."""
    angle = torch.where(x == 0, 1e-20, x * math.pi)
    return angle.sin() / angle


@form("logit special_logit")
def logit(op: Any, x: Tensor, eps: float | None = None) -> Tensor:
    """Computes logit from log."""
    x = x if eps is None else x.clamp(eps, 1 - eps)
    return (x / (1 - x)).log()


@form("erfc special_erfc special_ndtr")
def from_erf(op: Any, x: Tensor) -> Tensor:
    """Computes the function from erf."""
    return (1 + (x * math.sqrt(0.5)).erf()) / 2 if "ndtr" in op.__name__ else 1 - x.erf()


@form("erfinv special_erfinv")
def erfinv(op: Any, x: Tensor) -> Tensor:
    """Inverts erf by Newton's method."""
    log = ((1 - x) * (1 + x)).log()
    middle = 2 / (math.pi * 0.147) + log / 2
    y = torch.where(x < 0, -1.0, 1.0) * ((middle * middle - log / 0.147).sqrt() - middle).relu().sqrt()
    for _ in range(2):
        y = y - (y.erf() - x) * (y * y).exp() * (math.sqrt(math.pi) / 2)
    return torch.where(x.abs() == 1, x * math.inf, y)


@form("lgamma special_gammaln")
def lgamma(op: Any, x: Tensor) -> Tensor:
    """Computes lgamma from Stirling's series."""
    y = torch.where(x < 0, 1 - x, x)
    z = y + 4
    series = (1 / 12 - (1 / 360 - 1 / (1260 * z * z)) / (z * z)) / z
    shift = (y * (y + 1)).log() + ((y + 2) * (y + 3)).log()
    positive = (z - 0.5) * z.log() - z + math.log(2 * math.pi) / 2 + series - shift
    return torch.where(x < 0, (math.pi / ((x - x.floor()) * math.pi).sin()).log() - positive, positive)


@form("digamma special_digamma special_psi")
def digamma(op: Any, x: Tensor) -> Tensor:
    """Computes digamma from its asymptotic series."""
    y = torch.where(x < 0, 1 - x, x)
    z = y + 4
    series = (1 / 12 - (1 / 120 - 1 / (252 * z * z)) / (z * z)) / (z * z)
    positive = z.log() - 0.5 / z - series - 1 / y - 1 / (y + 1) - 1 / (y + 2) - 1 / (y + 3)
    angle = torch.where(x == x.floor(), math.nan, (x - x.floor()) * math.pi)
    return torch.where(x < 0, positive - math.pi * angle.cos() / angle.sin(), positive)


@form("i0 special_i0 special_i0e")
def bessel_i0(op: Any, x: Tensor) -> Tensor:
    """Computes the Bessel function from its power series, or from its asymptotic one."""
    size = x.abs()
    near, far = size.clamp(max=12) ** 2 / 4, 1 / (8 * size.clamp(min=12))
    power = asymptotic = torch.ones_like(x)
    for k in range(20, 0, -1):
        power = 1 + power * near / (k * k)
    for k in range(6, 0, -1):
        asymptotic = 1 + asymptotic * far * ((2 * k - 1) ** 2 / k)
    scaled = torch.where(size < 12, power * (-size).exp(), asymptotic * (far * 4 / math.pi).sqrt())
    return scaled if op.__name__.endswith("e") else scaled * size.exp()
