"""Finds the lines at which a captured graph stops being the model: a baked branch, a baked number, or lost state."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._hooks.patches import Patches
from ..._source.locations import Frame
from ..._source.origin import Origin, origin_in
from ..shrink import Items, Shrinker
from .inputs import Case
from .lines import following_lines, frames_below_ours
from .measure import Array
from .reference import Rejected, as_array
from .results import LineFault
from .torch_reference import TorchReference

# These turn a tensor into a Python value, which a trace keeps as a constant.
_METHODS = ("__bool__", "__int__", "__float__", "__index__", "__len__", "__iter__", "item", "tolist", "numpy")
_FUNCTIONS = ("tensor", "as_tensor")
_SIZES = ("aten::size", "aten::numel", "aten::dim")
_BRANCH = re.compile(r"(if|elif|while|for)\b")
_MAX_LINES = 4
_MAX_FLIPS = 8

Differ = Callable[[list[Array], list[Array]], bool]
_Key = tuple[Origin, int]  # A line, and how many values it has read before.


class _Read(NamedTuple):
    """One Python value that the model has read from a tensor while it was traced."""

    how: str
    value: Any
    is_from_data: bool  # False if it depends only on sizes and weights.


class _Trace:
    """Traces the model on a case, and notes its reads. Those in `forced` give that value instead."""

    def __init__(self, reference: TorchReference, case: Case, forced: Mapping[_Key, _Read] | None = None) -> None:
        self.reads: dict[_Key, _Read] = {}
        self.outputs: list[Array] | None = None  # None if the model has raised.
        self._forced = forced or {}
        self._counts: Counter[Origin] = Counter()
        self._depth = 0
        self._is_data: dict[int, bool] = {}
        function = reference.as_function()
        function.register_forward_pre_hook(lambda _, inputs: self._mark_as_data(inputs))
        function.register_forward_hook(lambda _, __, outputs: self._keep(outputs))
        patches = Patches()
        for owner, names in ((torch.Tensor, _METHODS), (torch, _FUNCTIONS)):
            for name in names:
                patches.wrap(owner, name, self._hook(name))
        try:
            with suppress(Exception), torch.no_grad():
                torch.jit.trace(function, tuple(reference.tensors_for(case)), check_trace=False, strict=False)
        finally:
            patches.undo()
            reference.reset()
        self.outputs = self.outputs and list(map(as_array, self.outputs))

    def _mark_as_data(self, inputs: Any) -> None:
        self._is_data = {torch._C._get_value_trace(each).unique(): True for each in inputs}

    def _keep(self, outputs: Any) -> None:
        self.outputs = list(outputs)

    def _hook(self, how: str) -> Callable[..., Any]:
        def around(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            tensors = [each for each in torch.utils._pytree.tree_leaves(args[:1]) if torch.is_tensor(each)]
            if (
                self._depth
                or not tensors
                or not torch.jit.is_tracing()
                or (how == "as_tensor" and tensors[0] is args[0])
            ):
                return original(*args, **kwargs)
            self._depth += 1
            try:
                result = original(*args, **kwargs)
                result = list(result) if how == "__iter__" else result
                origin = origin_in(frames_below_ours(sys._getframe()))
                key = origin, self._counts[origin]
                self._counts[origin] += 1
                is_about_size = how in ("__len__", "__iter__")
                value = len(result) if how == "__iter__" else result
                self.reads[key] = _Read(how, value, not is_about_size and any(map(self._comes_from_data, tensors)))
                if (forced := self._forced.get(key)) and forced.how == how:
                    result = [result[each] for each in range(forced.value)] if how == "__iter__" else forced.value
                return iter(result) if how == "__iter__" else result
            finally:
                self._depth -= 1

        return around

    def _comes_from_data(self, tensor: Any) -> bool:
        pending, seen = [torch._C._get_value_trace(tensor)], set()
        for value in pending:
            if self._is_data.get(value.unique()):
                return True
            if value.unique() not in seen and value.node().kind() not in _SIZES:
                seen.add(value.unique())
                pending += value.node().inputs()
        return False


def baked_lines(reference: TorchReference, case: Case, differ: Differ) -> list[LineFault]:
    """The lines at which to keep the example's Python values, as a trace does, is enough to spoil this case."""
    baked, own = _Trace(reference, reference.example).reads, _Trace(reference, case)
    changed = [key for key, read in own.reads.items() if key in baked and not _are_equal(read.value, baked[key].value)]
    lines = list(dict.fromkeys(origin for origin, _ in changed if origin.source))

    def spoils(chosen: Items) -> bool:
        origins = {lines[each] for each in chosen}
        outputs = _Trace(reference, case, {key: baked[key] for key in changed if key[0] in origins}).outputs
        return outputs is None or own.outputs is None or differ(own.outputs, outputs)

    guilty: list[int] = []
    while len(guilty) < _MAX_LINES and (left := [each for each in range(len(lines)) if each not in guilty]):
        if own.outputs is None or not spoils(left):
            break
        guilty += Shrinker(left, spoils).shrink(left)
    faults = []
    for origin in (lines[each] for each in sorted(guilty)):
        read = next(baked[key] for key in changed if key[0] == origin)
        what = "the branch that the example took" if read.how == "__bool__" else "the example's value as a constant"
        cause = "the input's data" if read.is_from_data else "the input's size"
        faults.append(LineFault(origin, f"the trace has baked in {what}, but this line depends on {cause}"))
    return faults


def doubtful_lines(reference: TorchReference, differ: Differ) -> list[str]:
    """The lines that read the input's data in a way that matters, though no case has shown a fault."""
    trace = _Trace(reference, reference.example)
    firsts = {key[0].source: key for key, read in reversed(trace.reads.items()) if read.is_from_data and key[0].source}
    doubtful = []
    for number, (source, key) in enumerate(firsts.items()):
        read = trace.reads[key]
        if read.how == "__bool__" and number < _MAX_FLIPS and trace.outputs is not None:
            outputs = _Trace(reference, reference.example, {key: read._replace(value=not read.value)}).outputs
            if outputs is None or not differ(trace.outputs, outputs):
                continue  # It is an assertion, or both branches give the same.
        doubtful.append(source)
    return doubtful


def _are_equal(first: Any, second: Any) -> bool:
    return np.array_equal(*(as_array(each) if torch.is_tensor(each) else each for each in (first, second)))


def forks_in_control_flow(reference: TorchReference, case: Case, capture: Callable[[], object]) -> list[LineFault]:
    """The line after which the model runs other lines on this case than it does in `capture`, if there is just one."""

    def lines_of(run: Callable[[], object]) -> list[tuple[Frame, ...]]:
        stacks: list[tuple[Frame, ...]] = []
        with suppress(Exception), following_lines(lambda frames: stacks.append(tuple(frames))):
            run()
        reference.reset()
        return stacks

    captured, own = lines_of(capture), lines_of(lambda: reference.run(case))
    matcher = SequenceMatcher(None, [each[-1] for each in captured], [each[-1] for each in own])
    changes = matcher.get_opcodes() if captured and len(own) < 20_000 else []
    forks = {origin_in(own[start - 1]) for kind, _, _, start, _ in changes if kind != "equal" and start}
    forks = {each for each in forks if _BRANCH.match(each.source_text or "")}
    message = "the captured graph has only the branch that this line took during the capture"
    return [LineFault(each, message, is_confirmed=False) for each in forks if len(forks) == 1 and each.source]


def lost_state(reference: TorchReference, cases: list[Case], differ: Differ) -> Iterator[LineFault]:
    """The lines that write state on which a later call's outputs depend."""
    seen = set()
    for case in cases:
        expected = reference.run(case)
        for name, origin, write in reference.state_writers(case):
            write()
            try:
                matters = differ(expected, reference.run(case))
            except Rejected:
                matters = True
            reference.reset()
            if matters and origin not in seen:
                seen.add(origin)
                lost = "the converted model does not keep that state from one call to the next"
                yield LineFault(origin, f"this line changes the buffer or attribute `{name}`, and {lost}")
