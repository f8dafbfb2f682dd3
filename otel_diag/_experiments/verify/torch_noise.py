"""Runs a torch model as if each op had rounded otherwise. How far that moves an output is no fault of a converter's."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

# torch does not say which of several equal elements these choose.
_CHOOSING = ("topk", "sort", "kthvalue", "median", "max_pool2d_with_indices", "max_pool3d_with_indices")
# Kernels compute these from terms of about 1, so a tiny result has the rounding of such a term.
_BESIDE_ONE = ("log1p", "expm1")
# The same holds for these, but only far from zero.
_SATURATING = ("sigmoid", "erfc", "gelu", "silu", "mish", "softplus", "elu", "log_sigmoid_forward")


class RoundingNoise(TorchDispatchMode):  # type: ignore[misc]
    """Whole numbers, halves and quarters get no noise, since they are most likely exact."""

    def __init__(self, amplitude: float, seed: int) -> None:
        super().__init__()
        self._amplitude = amplitude
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name in _CHOOSING and not kwargs.get("stable") and args[0].numel():
            values = args[0].double()
            nudge = self._noise(values) * max(float(values.nan_to_num(0, 0, 0).abs().max()), 1e-6)
            chosen = op(values + nudge, *args[1:], **kwargs)
            if isinstance(chosen, tuple):
                first = chosen[0] if args[0].is_floating_point() else chosen[0].round()
                return first.to(args[0].dtype), *chosen[1:]
        result = op(*args, **kwargs)
        if any(each.alias_info for each in op._schema.returns):
            return result
        least = args[0].abs().clamp(max=1) if name in _SATURATING else float(name in _BESIDE_ONE)
        return tree_map_only(torch.Tensor, lambda each: self._rounded(each, least / 10), result)

    def _rounded(self, tensor: Any, least_size: Any) -> Any:
        if not tensor.is_floating_point() or tensor.layout != torch.strided or not tensor.numel():
            return tensor
        sizes = tensor.abs() + least_size
        return torch.where(tensor.remainder(0.25) > 0, tensor + (sizes * self._noise(tensor)).to(tensor.dtype), tensor)

    def _noise(self, tensor: Any) -> Any:
        return torch.randn(tensor.shape, generator=self._generator) * self._amplitude
