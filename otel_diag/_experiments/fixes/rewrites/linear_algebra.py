"""Equivalent forms of products, distances and small linear systems.

For example, `keys @ query` with a vector becomes `(keys * query).sum(-1)`.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils import _pytree as pytree

from ..remedy import Invasiveness
from .shared import one_hot
from .table import form


@form("matmul __matmul__ mv dot linear")
def product_with_a_vector(op: Any, x: Tensor, other: Tensor, bias: Any = None) -> Any:
    """Multiplies elementwise, and sums."""
    if other.dim() != 1:
        return NotImplemented
    return (x * other).sum(-1) if bias is None else (x * other).sum(-1) + bias


@form("linear")
def linear(op: Any, x: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    """Multiplies and adds in steps of their own."""
    return x @ weight.t() if bias is None else x @ weight.t() + bias


@form("bilinear")
def bilinear(op: Any, first: Tensor, second: Tensor, weight: Tensor, bias: Any = None) -> Tensor:
    """Applies a linear layer to the outer product of the inputs."""
    return F.linear((first.unsqueeze(-1) * second.unsqueeze(-2)).flatten(-2), weight.flatten(1), bias)


@form("einsum", Invasiveness.WORKAROUND - 1)
def einsum(op: Any, equation: str, *operands: Any) -> Any:
    """Broadcasts the operands, multiplies and sums, which takes memory for all their axes at once."""
    tensors = pytree.tree_leaves(operands)
    given, arrow, result = equation.replace(" ", "").partition("->")
    if not arrow:
        return NotImplemented
    digits = [
        "9876543210"[10 - (x.dim() - len(term) + 3) :] * ("." in term)
        for x, term in zip(tensors, given.split(","), strict=True)
    ]
    terms = [term.replace("...", own) for term, own in zip(given.split(","), digits, strict=True)]
    result = result.replace("...", max(digits, key=len))
    letters, factors = list(dict.fromkeys(result + "".join(terms))), []
    for x, term in zip(tensors, terms, strict=True):
        while repeated := [at for at, letter in enumerate(term) if term.index(letter) < at]:
            at, first = repeated[0], term.index(term[repeated[0]])
            identity = one_hot(torch.arange(x.shape[at]), x.shape[at]).to(x.dtype)
            x, term = (
                (x.movedim([first, at], [-2, -1]) * identity).sum(-1).movedim(-1, first),
                term[:at] + term[at + 1 :],
            )
        x = x.permute([term.index(letter) for letter in letters if letter in term])
        factors.append(x[tuple(slice(None) if letter in term else None for letter in letters)])
    product = functools.reduce(torch.mul, factors)
    return product.sum(list(range(len(result), len(letters)))) if len(letters) > len(result) else product


@form("cdist")
def cdist(op: Any, first: Tensor, second: Tensor, p: float = 2.0, compute_mode: Any = None) -> Tensor:
    """Computes the distances from the differences of all pairs."""
    gaps = (first.unsqueeze(-2) - second.unsqueeze(-3)).abs()
    return gaps.amax(-1) if p == math.inf else (gaps**p).sum(-1) ** (1 / p)


@form("cosine_similarity")
def cosine_similarity(op: Any, first: Tensor, second: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """Computes the cosine from sums."""
    first, second = torch.broadcast_tensors(first, second)
    first, second = (each / (each * each).sum(dim, keepdim=True).sqrt().clamp(min=eps) for each in (first, second))
    return (first * second).sum(dim)


@form("cross linalg_cross")
def cross(op: Any, first: Tensor, second: Tensor, dim: int = -1) -> Tensor:
    """Computes the cross product from its components."""
    a, b = ([each.select(dim, at) for at in range(3)] for each in (first, second))
    return torch.stack([a[at - 2] * b[at - 1] - a[at - 1] * b[at - 2] for at in range(3)], dim)


@form("trace")
def trace(op: Any, x: Tensor) -> Tensor:
    """Sums under an identity mask."""
    return (x * one_hot(torch.arange(x.shape[0]), x.shape[1]).to(x.dtype)).sum()


def eliminated(matrix: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The solution and the determinant, by Gauss-Jordan elimination with the largest pivot."""
    size = int(matrix.shape[-1])
    rows, determinant = torch.cat([matrix, right], -1), torch.ones_like(matrix[..., 0, 0])
    positions = torch.arange(size, dtype=matrix.dtype).unsqueeze(1)
    for at in range(size):
        sizes = torch.where(positions >= at, rows[..., at : at + 1].abs(), -1.0)
        largest = torch.where(sizes == sizes.amax(-2, keepdim=True), positions, -1.0).amax(-2, keepdim=True)
        is_pivot, is_own = (positions == largest).to(rows.dtype), (positions == at).to(rows.dtype)
        pivot = (rows * is_pivot).sum(-2, keepdim=True)
        rows = rows + (is_own - is_pivot) * (pivot - rows[..., at : at + 1, :])
        determinant = determinant * pivot[..., 0, at] * torch.where(largest[..., 0, 0] == at, 1.0, -1.0)
        lead = pivot[..., at : at + 1]
        rows = rows - (rows[..., at : at + 1] - is_own) * pivot / torch.where(lead == 0, 1.0, lead)
    return rows[..., size:], determinant


@form("linalg_inv inverse linalg_solve linalg_det det logdet")
def by_elimination(op: Any, matrix: Tensor, right: Any = None) -> Any:
    """Eliminates row by row, for the example's size of the matrix."""
    if int(matrix.shape[-1]) > 32:
        return NotImplemented
    if right is not None:
        is_vector = right.dim() < matrix.dim()
        right = right.unsqueeze(-1) if is_vector else right
        solution, _ = eliminated(matrix + torch.zeros_like(right[..., :1]), right + torch.zeros_like(matrix[..., :1]))
        return solution.squeeze(-1) if is_vector else solution
    identity = one_hot(torch.arange(matrix.shape[-1]), matrix.shape[-1]).to(matrix.dtype).expand_as(matrix)
    inverse, determinant = eliminated(matrix, identity)
    return inverse if "inv" in op.__name__ else determinant.log() if op.__name__ == "logdet" else determinant


@form("linalg_cholesky")
def cholesky(op: Any, matrix: Tensor) -> Any:
    """Factors column by column, for the example's size of the matrix."""
    size, columns = int(matrix.shape[-1]), []
    if size > 32:
        return NotImplemented
    for at in range(size):
        is_lower = (torch.arange(size) >= at).to(matrix.dtype)
        columns.append(matrix[..., at] * is_lower / matrix[..., at, at : at + 1].sqrt())
        matrix = matrix - columns[-1].unsqueeze(-1) * columns[-1].unsqueeze(-2)
    return torch.stack(columns, -1)
