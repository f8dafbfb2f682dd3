"""Records the calls of torch functions that a model makes, and makes a small model of any of them.

A rewrite replaces a call in the model's source. So the search for a fix cuts the model into calls, not into nodes.
"""

from __future__ import annotations

import linecache
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from ..._conversion.original import Example
from ..._source.locations import owner_of
from ..._source.origin import origin_in
from ..verify.lines import frames_below_ours
from .messages import Site

_MAX_CALLS_OF_A_SITE = 4


class _Value(NamedTuple):
    """A tensor as a call has met it."""

    tensor: Any
    maker: tuple[int, int] | None  # The recorded call that gave it, and its place among that call's results.
    is_from_inputs: bool


class Call(NamedTuple):
    site: Site
    text: str  # That of its line.
    function: Callable[..., Any]
    leaves: list[Any]
    structure: Any

    def arguments(self, tensor_for: Callable[[_Value], Any] = lambda value: _copy_of(value.tensor)) -> Any:
        return self.structure.unflatten(tensor_for(each) if isinstance(each, _Value) else each for each in self.leaves)


def _copy_of(tensor: Any) -> Any:
    """With the same strides, unless its elements share their memory."""
    if tensor.layout != torch.strided or 0 in tensor.stride() or tensor.is_quantized:
        return tensor.detach()
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor.detach())


def results_of(name: str, args: Sequence[Any], result: Any) -> list[Any]:
    return [args[0]] if name == "__setitem__" else list(filter(torch.is_tensor, pytree.tree_leaves(result)))


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Of the calls at one site, it keeps the first few that differ in their dtypes, ranks or other arguments."""

    def __init__(self, inputs: Any) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self._counts: Counter[Site] = Counter()
        self._kinds: set[object] = set()
        self._makers = WeakIdKeyDictionary()
        self._from_inputs = WeakIdKeyDictionary(dict.fromkeys(filter(torch.is_tensor, pytree.tree_leaves(inputs))))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name in ("__get__", "size", "dim"):
            result = function(*args, **kwargs)
            if torch.is_tensor(result) and args[0] in self._from_inputs:
                self._from_inputs[result] = None
            return result
        leaves, structure = pytree.tree_flatten((args, kwargs))
        frames = frames_below_ours(sys._getframe())
        file, line, _ = next((each for each in reversed(frames) if owner_of(each[0]) != "tool"), ("", 0, ""))
        site = Site(name, f"{file}:{line}" if file else None, origin_in(frames).source)
        kind = (
            site,
            *(
                (each.dtype, each.dim(), each.is_contiguous()) if torch.is_tensor(each) else repr(each)
                for each in leaves
            ),
        )
        is_new = kind not in self._kinds and self._counts[site] < (_MAX_CALLS_OF_A_SITE if file else sys.maxsize)
        values = [self._value_of(each) if torch.is_tensor(each) else each for each in leaves] if is_new else []
        result = function(*args, **kwargs)
        results = results_of(name, args, result)
        is_from_inputs = any(each in self._from_inputs for each in leaves if torch.is_tensor(each))
        for place, tensor in enumerate(results):
            self._makers[tensor] = (len(self.calls), place) if is_new else None
            if is_from_inputs:
                self._from_inputs[tensor] = None
        if is_new and results:
            self._kinds.add(kind)
            self._counts[site] += 1
            self.calls.append(Call(site, linecache.getline(file, line).strip(), function, values, structure))
        return result

    def _value_of(self, tensor: Any) -> _Value:
        kept = tensor if isinstance(tensor, torch.nn.Parameter) else _copy_of(tensor)
        return _Value(kept, self._makers.get(tensor), tensor in self._from_inputs)


@contextmanager
def as_if_captured() -> Iterator[None]:
    """Libraries such as transformers take other paths while a model is exported or traced."""
    flags = mock.patch.multiple(torch.compiler, create=True, _is_compiling_flag=True, _is_exporting_flag=True)
    with flags, mock.patch("torch.jit.is_tracing", lambda: True):
        yield


class _Part(torch.nn.Module):  # type: ignore[misc]
    """Some of a model's calls. What the other calls gave them becomes an input or a constant."""

    def __init__(self, calls: dict[int, Call]) -> None:
        super().__init__()
        self._calls = calls
        self._places: dict[int, int | str] = {}
        self.inputs: list[Any] = []
        values = [each for call in calls.values() for each in call.leaves if isinstance(each, _Value)]
        self._used = {each.maker for each in values}
        for number, value in enumerate(each for each in values if not (each.maker and each.maker[0] in calls)):
            self._places[id(value)] = len(self.inputs) if value.is_from_inputs else f"constant{number}"
            if value.is_from_inputs:
                self.inputs.append(_copy_of(value.tensor))
            elif isinstance(value.tensor, torch.nn.Parameter):
                self.register_parameter(f"constant{number}", torch.nn.Parameter(value.tensor.detach(), False))
            else:
                self.register_buffer(f"constant{number}", _copy_of(value.tensor))
        self._has_own_input = not self.inputs  # Few converters take a model without inputs.
        self.inputs += [torch.zeros(1)] * self._has_own_input

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        made: dict[tuple[int, int] | None, Any] = {}

        def tensor_for(value: _Value) -> Any:
            place = self._places.get(id(value))
            return (
                made[value.maker]
                if place is None
                else inputs[place]
                if isinstance(place, int)
                else getattr(self, place)
            )

        for number, call in self._calls.items():
            args, kwargs = call.arguments(tensor_for)
            name = call.site.name
            if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")) or kwargs.get("inplace"):
                args = (args[0].clone(), *args[1:])
            results = results_of(name, args, call.function(*args, **kwargs))
            made |= {(number, place): each for place, each in enumerate(results)}
        outputs = [each for maker, each in made.items() if maker not in self._used]
        outputs = [torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for each in outputs]
        return (*outputs, inputs[0] + 1) if self._has_own_input else tuple(outputs)


def part_of(calls: Sequence[Call], sites: Sequence[Site]) -> Example:
    part = _Part({number: call for number, call in enumerate(calls) if call.site in sites}).eval()
    return Example(part, tuple(part.inputs))
