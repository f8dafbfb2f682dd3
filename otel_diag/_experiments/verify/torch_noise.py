"""Runs a torch model as if each op had rounded otherwise. How far that moves an output is no fault of a converter's."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# torch does not say which of several equal elements these choose.
_CHOOSING = ("topk", "sort", "kthvalue", "median", "max_pool2d_with_indices", "max_pool3d_with_indices")
# Kernels compute these from terms of about 1, so a tiny result has the rounding of such a term.
# torch itself is exact there, so that excuses only an error which is still as tiny in the outputs.
_BESIDE_ONE = ("log1p", "expm1")
# The same holds for these, but only far from zero.
_SATURATING = ("sigmoid", "erfc", "gelu", "silu", "mish", "softplus", "elu", "log_sigmoid_forward")
_SAMPLE_SIZE = 32
_MAX_SEARCHED = 1 << 24


class RoundingNoise(TorchDispatchMode):  # type: ignore[misc]
    """Values that every runtime gets exactly stay exact, so that a comparison of two of them keeps its result.

    Those are whole numbers, halves and quarters, and values that an op only passes on. Equal values get equal noise.
    """

    def __init__(self, amplitude: float, seed: int, is_error_tiny: bool) -> None:
        super().__init__()
        self._beside_one = _BESIDE_ONE if is_error_tiny else ()
        self._amplitude = amplitude
        self._frequency = 1e7 * (1 + seed * 0.618)
        self._generator = torch.Generator().manual_seed(seed)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        result = op(*args, **kwargs)
        if name in _CHOOSING and isinstance(result, tuple) and not kwargs.get("stable") and args[0].numel():
            values = args[0].double()
            largest = max(float(values.nan_to_num(0, 0, 0).abs().max()), 1e-6)
            nudge = torch.randn(values.shape, generator=self._generator) * self._amplitude * largest
            return result[0], *op(values + nudge, *args[1:], **kwargs)[1:]
        if any(each.alias_info for each in op._schema.returns):
            return result
        least = args[0].abs().clamp(max=1) if name in _SATURATING else float(name in self._beside_one)
        inputs = [each for each in tree_leaves(args) if _is_float(each) and not isinstance(each, torch.nn.Parameter)]
        inputs = [] if name in (*_SATURATING, *_BESIDE_ONE) else inputs  # These give some inputs back, but inexactly.
        return tree_map_only(torch.Tensor, lambda each: self._rounded(each, inputs, least / 10), result)

    def _rounded(self, tensor: Any, inputs: list[Any], least_size: Any) -> Any:
        if not _is_float(tensor):
            return tensor
        given = [each.to(tensor.dtype) for each in inputs if each.numel() <= _MAX_SEARCHED]
        sample = tensor.flatten()[:: tensor.numel() // _SAMPLE_SIZE + 1]
        if given and all(any((each == value).any() for each in given) for value in sample[sample.remainder(0.25) > 0]):
            return tensor
        noise = (tensor.double().frexp().mantissa * self._frequency).sin() * self._amplitude * 2**0.5
        noisy = tensor + ((tensor.abs() + least_size) * noise).to(tensor.dtype)
        return torch.where(tensor.remainder(0.25) > 0, noisy, tensor)


def _is_float(value: Any) -> bool:
    return bool(
        torch.is_tensor(value) and value.is_floating_point() and value.layout == torch.strided and value.numel()
    )
