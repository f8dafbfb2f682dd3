"""Equivalent forms of activations, from `exp`, `tanh` and `where`.

For example, `F.softplus(x, beta=4)` becomes `(relu(4 * x) + log(1 + exp(-abs(4 * x)))) / 4`.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from .table import form


@form("softplus")
def softplus(op: Any, x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """Computes softplus from exp and log."""
    scaled = x * beta
    return torch.where(scaled > threshold, x, (scaled.relu() + (1 + (-scaled.abs()).exp()).log()) / beta)


@form("log_sigmoid")
def log_sigmoid(op: Any, x: Tensor) -> Tensor:
    """Computes logsigmoid from exp and log."""
    return (-(-x).relu() - (1 + (-x.abs()).exp()).log()).contiguous()


@form("elu celu selu")
def exponential_unit(op: Any, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """Computes the activation from exp and relu."""
    scale, alpha = (1.0507009873554805, 1.6732632423543772) if op.__name__ == "selu" else (1.0, alpha)
    width = alpha if op.__name__ == "celu" else 1.0
    return scale * (x.relu() + alpha * ((-(-x).relu() / width).exp() - 1))


@form("leaky_relu prelu")
def leaky_unit(op: Any, x: Tensor, negative_slope: Any = 0.01, inplace: bool = False) -> Tensor:
    """Computes the activation from two relus."""
    if torch.is_tensor(negative_slope):
        negative_slope = negative_slope.reshape(-1, *[1] * (x.dim() - 2))
    return x.relu() - negative_slope * (-x).relu()


@form("mish")
def mish(op: Any, x: Tensor, inplace: bool = False) -> Tensor:
    """Computes mish from exp, log and tanh."""
    return x * softplus(op, x).tanh()


@form("silu")
def silu(op: Any, x: Tensor, inplace: bool = False) -> Tensor:
    """Computes silu from sigmoid."""
    return x * x.sigmoid()


@form("gelu")
def gelu(op: Any, x: Tensor, approximate: str = "none") -> Tensor:
    """Computes gelu from erf or tanh."""
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).tanh())
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).erf())


@form("hardswish hardsigmoid")
def hard_gate(op: Any, x: Tensor, inplace: bool = False) -> Tensor:
    """Computes the activation from clamp."""
    gate = (x + 3).clamp(0, 6) / 6
    return x * gate if op.__name__ == "hardswish" else gate


@form("glu")
def glu(op: Any, x: Tensor, dim: int = -1) -> Tensor:
    """Computes glu from two slices."""
    half = x.shape[dim] // 2
    return x.narrow(dim, 0, half) * x.narrow(dim, half, half).sigmoid()


@form("softshrink hardshrink")
def shrink(op: Any, x: Tensor, lambd: float = 0.5) -> Tensor:
    """Computes the activation from relu or a mask."""
    return (
        (x - lambd).relu() - (-x - lambd).relu() if op.__name__ == "softshrink" else x * (x.abs() > lambd).to(x.dtype)
    )


@form("clamp clip clamp_min")
def clamp(op: Any, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Clamps with `where`."""
    for limit, is_beyond in ((min, torch.lt), (max, torch.gt)):
        if limit is not None:
            limit = limit.to(x.dtype) if torch.is_tensor(limit) else torch.tensor(limit, dtype=x.dtype)
            x = torch.where(is_beyond(x, limit), limit, x)
    return x


@form("hardtanh relu relu6")
def bounded_unit(op: Any, x: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Computes the activation with `where`."""
    return clamp(op, x, *{"relu": (0, None), "relu6": (0, 6)}.get(op.__name__, (min_val, max_val)))


@form("softmax log_softmax softmin")
def softmax(op: Any, x: Tensor, dim: int, dtype: Any = None, _stacklevel: int = 3) -> Tensor:
    """Computes softmax from exp and sum."""
    x = (-x if op.__name__ == "softmin" else x).to(dtype or x.dtype)
    shifted = x - x.amax(dim, keepdim=True)
    total = shifted.exp().sum(dim, keepdim=True)
    return shifted - total.log() if op.__name__ == "log_softmax" else shifted.exp() / total
