"""Finds the first line of a model whose result a captured graph does not compute."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ..._source.origin import Origin, origin_in
from .lines import frames_below_ours
from .results import LineFault


class _Print(NamedTuple):
    """A few numbers by which a tensor is recognised in another run."""

    size: int
    norm: float
    projections: tuple[float, ...]

    def is_like(self, other: _Print, share: float) -> bool:
        pairs = zip((self.norm, *self.projections), (other.norm, *other.projections), strict=True)
        return all(abs(own - others) <= share * self.norm for own, others in pairs)


class _Op(NamedTuple):
    origin: Origin
    name: str
    is_write: bool
    earlier: list[int]  # The ops that last wrote the memory which this one reads.
    results: list[_Print]
    read: list[_Print]  # Only the constants, which no op has made.


class _Values(TorchDispatchMode):  # type: ignore[misc]
    """Notes the result of each op that computes something. That of a write is the whole tensor written to."""

    def __init__(self) -> None:
        super().__init__()
        self._ops: list[_Op] = []
        self._writers: dict[int, int] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        inputs = _tensors_in((args, kwargs))
        earlier = [self._writers[place] for place in map(_place_of, inputs) if place in self._writers]
        read = [_print_of(each) for each in inputs if _place_of(each) not in self._writers]
        result = op(*args, **(kwargs or {}))
        aliases = [each.alias_info for each in op._schema.returns if each.alias_info]
        if not aliases or aliases[0].is_write:
            outputs = [each._base if aliases and each._base is not None else each for each in _tensors_in(result)]
            self._writers |= dict.fromkeys(map(_place_of, outputs), len(self._ops))
            origin = origin_in(frames_below_ours(sys._getframe()))
            self._ops.append(
                _Op(origin, op.overloadpacket.__name__, bool(aliases), earlier, list(map(_print_of, outputs[:1])), read)
            )
        return result

    def ops_behind(self, outputs: Any) -> dict[int, _Op]:
        """The ops on which these tensors depend, by their numbers and in order."""
        self.last = {self._writers[place] for place in map(_place_of, _tensors_in(outputs)) if place in self._writers}
        needed = set(self.last)
        for number in reversed(range(len(self._ops))):
            needed.update(self._ops[number].earlier if number in needed else ())
        return {number: self._ops[number] for number in sorted(needed)}


def first_line_left_out(run_model: Callable[[], Any], run_graph: Callable[[], Any], share: float) -> LineFault | None:
    """Only a result that leaves its line counts, since the graph may compute a line in other steps."""
    with _Values() as graph:
        outputs = run_graph()
    known: dict[int, list[_Print]] = defaultdict(list)
    for value in (each for op in graph.ops_behind(outputs).values() for each in (*op.results, *op.read)):
        known[value.size].append(value)
    with _Values() as model:
        outputs = run_model()
    ops = model.ops_behind(outputs)
    leaving = model.last | {each for op in ops.values() for each in op.earlier if ops[each].origin != op.origin}
    for op in (ops[number] for number in sorted(leaving)):
        if not all(any(value.is_like(each, share) for each in known[value.size]) for value in op.results):
            what = f"the in-place write of {op.name}" if op.is_write else f"the result of {op.name}"
            message = f"the capture or a decomposition has changed or lost {what}; all earlier lines are right"
            return LineFault(op.origin, message, is_confirmed=False) if op.origin.source else None
    return None


def _tensors_in(value: Any) -> list[Any]:
    return [each for each in tree_leaves(value) if torch.is_tensor(each) and each.layout == torch.strided]


def _place_of(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _print_of(tensor: Any) -> _Print:
    values = (tensor.abs() if tensor.is_complex() else tensor).flatten().double().nan_to_num(1, 2, -2).clamp(-1e4, 1e30)
    steps = torch.arange(len(values), dtype=torch.float64)
    projections = tuple(float(values @ (steps * each).cos()) for each in (0.7, 2.3))
    return _Print(len(values), float(values.norm()), projections)
