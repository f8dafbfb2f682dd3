"""Compares an exported FX graph with the ONNX values that were lowered from its nodes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .blame import naming, note_drift, reaching_an_output
from .difference import (
    Array,
    Change,
    Difference,
    Tolerance,
    Tolerances,
    coarsest,
    measure,
    remarks_on_outputs,
    worst_change,
)
from .results import Mismatch, ShowProgress, Verification

# These choose among elements, and may choose either of two that are equal.
_CHOOSING_OPS = ("topk", "sort", "argsort", "argmax", "argmin", "max", "min", "median", "mode", "kthvalue")

_ROUNDINGS_IN_A_SUM = 32

# A result of a node: its name, and its position if the node has several.
_Slot = tuple[str, int | None]


class _Suspect(NamedTuple):
    node: Any
    difference: Difference
    tolerance: Tolerance


def to_array(value: Any) -> Array:
    """A tensor or a number as ONNX holds it, which for a complex one is as pairs. None for anything else."""
    if isinstance(value, bool | int | float):
        return np.asarray(value)
    if not isinstance(value, torch.Tensor) or value.dtype == torch.bfloat16 or value.is_sparse:
        return None
    tensor = value.detach().resolve_conj().resolve_neg()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).numpy()


def _like(value: Any, array: Array) -> Any:
    """The array in the form and layout of `value`, so that a view of it is as valid as before."""
    if not isinstance(value, torch.Tensor):
        return type(value)(array.item())
    tensor = torch.from_numpy(np.array(array))
    if value.is_complex():
        tensor = torch.view_as_complex(tensor)
    tensor = tensor.to(value.dtype)
    return tensor if value.is_contiguous() else torch.empty_like(value).copy_(tensor)


def _slots(node: Any, result: Any) -> Iterator[tuple[_Slot, Any]]:
    if isinstance(result, tuple | list):
        yield from (((node.name, position), each) for position, each in enumerate(result))
    else:
        yield (node.name, None), result


def _with_slots(node: Any, result: Any, change: Callable[[_Slot, Any], Any]) -> Any:
    changed = [change(slot, value) for slot, value in _slots(node, result)]
    return changed if isinstance(result, tuple | list) else changed[0]


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph, and lets `step(node, run)` decide on the result of each call."""

    def __init__(self, module: Any, step: Callable[[Any, _Interpreter], Any]) -> None:
        super().__init__(module)
        self._step = step

    def run_node(self, node: Any) -> Any:
        is_call = node.op == "call_function" and node.target is not operator.getitem
        return self._step(node, self) if is_call else super().run_node(node)

    def compute(self, node: Any) -> Any:
        return super().run_node(node)


class FxComparison:
    """`onnx_values` has each ONNX value under the name of the FX node, or of the `getitem`, that it stands for."""

    def __init__(
        self, program: Any, inputs: Sequence[Any], onnx_values: Mapping[str, Array], tolerances: Tolerances
    ) -> None:
        self._module = program.graph_module
        self._inputs = inputs
        self._onnx_values = onnx_values
        self._tolerances = tolerances
        specs = program.graph_signature.output_specs
        self._outputs = {number: spec.arg.name for number, spec in enumerate(specs) if spec.kind.name == "USER_OUTPUT"}
        self._suspects: list[_Suspect] = []
        # For each suspect, this is what torch and ONNX made of the same inputs.
        self._local: dict[_Slot, tuple[Array, Array]] = {}
        self._pinned: dict[_Slot, Array] = {}  # Results that are as right as torch's, though they are others.
        self._random: list[str] = []
        self._tied: list[str] = []
        self._skipped: dict[str, None] = {}  # The nodes that give a tensor which could not be compared.
        self._precisions: set[str] = set()
        self.expected: dict[str, Array] = {}  # The outputs as torch computes them.

    @property
    def follows_chance(self) -> bool:
        return bool(self._random or self._tied)

    @property
    def precision(self) -> str | None:
        return coarsest(self._precisions)

    def compare(self, result: Verification, show: ShowProgress) -> None:
        result.nodes = sum(
            node.op == "call_function" and node.target is not operator.getitem for node in self._module.graph.nodes
        )

        def step(node: Any, interpreter: _Interpreter) -> Any:
            show(f"node {result.compared + 1:,} of {result.nodes:,}")
            return self._compare_node(node, interpreter, result)

        actual = self._run(step)
        self.expected = self._run_with_errors_of([])
        result.has_compared_outputs = True
        change = worst_change(self.expected, actual, self._tolerances, self.precision)

        def effect_of(group: Sequence[_Suspect]) -> Change | None:
            show("following an error to the outputs")
            precision = coarsest(each.tolerance.precision for each in group)
            return worst_change(self.expected, self._run_with_errors_of(group), self._tolerances, precision)

        worst_first = sorted(self._suspects, key=lambda each: -each.difference.size)
        guilty = dict(reaching_an_output(worst_first, effect_of)) if change else {}
        result.mismatches += [self._mismatch(each, guilty[each]) for each in self._suspects if each in guilty]
        result.notes += remarks_on_outputs(self.expected, actual)
        if unreadable := [name for name in self._outputs.values() if name not in self.expected]:
            result.notes.append(
                f"these outputs are no tensors of NumPy's dtypes, and were not compared: {naming(unreadable)}"
            )
        harmless = [each.node.name for each in self._suspects if each not in guilty]
        for words, names in (
            ("random results were not compared", self._random),
            ("these nodes give bfloat16 or have no value in ONNX, and were not compared", list(self._skipped)),
            ("these nodes chose another of several equal elements", self._tied),
            ("these nodes differ, but change no output", harmless),
        ):
            if names:
                result.notes.append(f"{words}: {naming(names)}")
        if change and not guilty:
            if change.difference.specials or change.difference.shapes:
                result.mismatches.append(change.as_mismatch("no node can be named", "lowering"))
            elif change.difference.exceeds(self._tolerances.of([self.precision or ""])):
                note_drift(result, change)

    def _run(self, step: Callable[[Any, _Interpreter], Any]) -> dict[str, Array]:
        results = _Interpreter(self._module, step).run(*self._inputs, enable_io_processing=False)
        arrays = {name: to_array(results[number]) for number, name in self._outputs.items()}
        return {name: array for name, array in arrays.items() if array is not None}

    def _onnx_value(self, node: Any, slot: _Slot) -> Array:
        _, position = slot
        if position is None:
            return self._onnx_values.get(node.name)
        items = (user.name for user in node.users if user.target is operator.getitem and user.args[1] == position)
        names = (*items, f"{node.name}__{position}")
        return next((self._onnx_values[name] for name in names if name in self._onnx_values), None)

    def _compare_node(self, node: Any, interpreter: _Interpreter, verification: Verification) -> Any:
        """Runs a node, compares its results, and goes on with those of ONNX, so that no error can add up."""
        state = torch.get_rng_state()
        result = interpreter.compute(node)
        is_random = not torch.equal(state, torch.get_rng_state()) or "empty" in str(node.target)
        pairs = {slot: (to_array(value), self._onnx_value(node, slot)) for slot, value in _slots(node, result)}
        pairs = {slot: pair for slot, pair in pairs.items() if pair[0] is not None and pair[1] is not None}
        # A number may be held as a tensor of one element.
        pairs = {
            slot: (own, other.reshape(()) if own.ndim == 0 and other.size == 1 else other)
            for slot, (own, other) in pairs.items()
        }
        if is_random:
            self._random.append(node.name)
            own_values = {slot: to_array(value) for slot, value in _slots(node, result)}
            self._pinned |= {slot: each for slot, each in own_values.items() if each is not None}
            self._pinned |= {slot: other for slot, (own, other) in pairs.items() if own.shape == other.shape}
        elif pairs:
            verification.compared += 1
            self._judge(node, interpreter, pairs)
        elif any(isinstance(value, torch.Tensor) for _, value in _slots(node, result)):
            self._skipped[node.name] = None
        else:
            verification.nodes -= 1  # It is an assertion, or arithmetic on sizes.

        def onnx_result(slot: _Slot, value: Any) -> Any:
            own, other = pairs.get(slot, (None, None))
            return _like(value, other) if own is not None and own.shape == other.shape else value

        return _with_slots(node, result, onnx_result)

    def _judge(self, node: Any, interpreter: _Interpreter, pairs: Mapping[_Slot, tuple[Array, Array]]) -> None:
        inputs = (interpreter.env[each] for each in node.all_input_nodes)
        dtypes = [str(each.dtype).removeprefix("torch.") for each in inputs if isinstance(each, torch.Tensor)]
        tolerance = self._tolerances.of([*dtypes, *(own.dtype.name for own, _ in pairs.values())])
        self._precisions.add(tolerance.precision)
        differences = {slot: measure(*pair) for slot, pair in pairs.items()}
        wrong = {slot: each for slot, each in differences.items() if each.exceeds(tolerance)}
        if not wrong or _is_rounding_of_sum(node, interpreter, wrong.values()):
            return
        if _is_tie(node, interpreter, [pairs[slot] for slot in wrong]):
            self._tied.append(node.name)
            self._pinned |= {slot: other for slot, (_, other) in pairs.items()}
        else:
            self._suspects.append(_Suspect(node, max(wrong.values(), key=lambda each: each.size), tolerance))
            self._local |= {slot: pairs[slot] for slot in wrong}

    def _mismatch(self, suspect: _Suspect, effect: str) -> Mismatch:
        difference = suspect.difference
        message = f"its lowering to ONNX is wrong: {difference.text(suspect.tolerance)}\n{effect}"
        mismatch = Mismatch(
            message, suspect.node.name, "lowering", difference.share, difference.is_not_finite, suspect.tolerance.share
        )
        if unchecked := self._skipped_before(suspect.node):
            mismatch.message = mismatch.message.replace("its lowering", "its or an earlier node's lowering", 1)
            mismatch.remarks.append(f"the fault may lie in {naming(unchecked)}, which could not be compared")
        return mismatch

    def _skipped_before(self, node: Any) -> list[str]:
        found: dict[str, None] = {}
        pending = list(node.all_input_nodes)
        for each in pending:
            if each.name in self._skipped and each.name not in found:
                found[each.name] = None
                pending += each.all_input_nodes
        return list(found)

    def _run_with_errors_of(self, suspects: Sequence[_Suspect]) -> dict[str, Array]:
        """The outputs of the graph in torch, with the errors of these nodes put in."""
        names = {each.node.name for each in suspects}

        def changed(slot: _Slot, value: Any) -> Any:
            if slot in self._pinned:
                return _like(value, self._pinned[slot])
            if slot[0] in names and slot in self._local:
                return _with_error(value, *self._local[slot])
            return value

        try:
            return self._run(lambda node, interpreter: _with_slots(node, interpreter.compute(node), changed))
        except (RuntimeError, IndexError, ValueError):
            if not suspects:
                raise
            # The wrong value does not even fit the nodes that follow.
            return {name: np.full(each.shape, np.nan) for name, each in self.expected.items()}


def _with_error(value: Any, own: Array, other: Array) -> Any:
    """`value` with the error by which `other` differs from `own`. Those two may have come from wrong inputs."""
    right = to_array(value)
    if other.shape != right.shape or own.shape != right.shape:
        return torch.from_numpy(np.array(other))
    if right.dtype.kind != "f":
        return _like(value, np.where(own == other, right, other))
    with np.errstate(all="ignore"):
        error = other - own
        is_same = (own == other) | (np.isnan(own) & np.isnan(other))
        return _like(value, np.where(is_same, right, np.where(np.isfinite(error), right + error, other)))


def _is_rounding_of_sum(node: Any, interpreter: _Interpreter, wrong: Iterable[Difference]) -> bool:
    """Terms that cancel out leave a sum that is all rounding. Its error is measured against the terms."""
    name = _op_name(node)
    terms = interpreter.env.get(node.args[0]) if name in ("sum", "mean", "nansum") else None
    if not isinstance(terms, torch.Tensor) or not terms.is_floating_point() or not terms.numel():
        return False
    sums = terms.numel() if name == "mean" else max(interpreter.compute(node).numel(), 1)
    # A sum of a lower precision is accumulated in float32.
    rounding = _ROUNDINGS_IN_A_SUM * torch.finfo(torch.promote_types(terms.dtype, torch.float32)).eps
    bound = rounding * terms.double().abs().nansum().item() / sums
    return all(each.largest <= bound and not (each.specials or each.shapes) for each in wrong)


def _op_name(node: Any) -> str:
    return str(getattr(getattr(node.target, "overloadpacket", None), "__name__", ""))


def _is_tie(node: Any, interpreter: _Interpreter, wrong: Sequence[tuple[Array, Array]]) -> bool:
    """Whether results that differ only pick other elements of the same value, or in an order that is left open."""
    name = _op_name(node)
    is_pooling = name.startswith(("max_pool", "adaptive_max_pool"))
    if not (is_pooling or name in _CHOOSING_OPS) or any(own.shape != other.shape for own, other in wrong):
        return False
    args, kwargs = interpreter.fetch_args_kwargs_from_env(node)
    parameters = node.target._schema.arguments
    named = {each.name: each.default_value for each in parameters} | kwargs
    named |= {each.name: value for each, value in zip(parameters, args, strict=False)}
    source = to_array(args[0])
    axis = named.get("dim")
    for own, other in wrong:
        if is_pooling:
            # An index counts through the last dimensions as if they were one.
            outer = source.shape[: -int(name.partition("pool")[2][0])]
            own, other, source = (each.reshape(*outer, -1) for each in (own, other, source))
            axis = -1
        elif axis is None:
            own, other, source = (each.reshape(-1) for each in (own, other, source))
        elif own.ndim < source.ndim:
            own, other = (np.expand_dims(each, axis) for each in (own, other))
        if own.dtype == np.int64 and (own.dtype != source.dtype or named.get("sorted", True)):
            if other.size and not 0 <= other.min() <= other.max() < source.shape[axis or 0]:
                return False
            own, other = (np.take_along_axis(source, each, axis or 0) for each in (own, other))
        elif named.get("sorted", True):
            return False
        if not named.get("sorted", True):
            own, other = (np.sort(each, axis or 0) for each in (own, other))
        if named.get("stable") or not np.array_equal(own, other, equal_nan=own.dtype.kind == "f"):
            return False
    return True
