"""Compares an exported FX graph with the ONNX values that were lowered from its nodes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from .blame import are_beyond_rounding, naming, note_drift, note_harmless, reaching_an_output
from .difference import (
    Array,
    Difference,
    OutputChange,
    Tolerance,
    Tolerances,
    coarsest,
    measure,
    remarks_on_outputs,
    worst_change,
)
from .results import Mismatch, ShowProgress, Verification
from .torch_values import is_rounding_of_sum, is_tie, to_array

# A result of a node: its name, and its position if the node has several.
_Slot = tuple[str, int | None]


class _Suspect(NamedTuple):
    node: Any
    difference: Difference
    tolerance: Tolerance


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
        self._uninitialized: dict[_Slot, Array] = {}  # Those among them that no seed would bring back.
        self._random: list[str] = []
        self._misshapen: set[Any] = set()  # The nodes whose result has another shape in ONNX.
        self._behind_misshapen: list[str] = []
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
        misshapen = {node.name for node in self._misshapen} & actual.keys() & self._onnx_values.keys()
        actual |= {name: self._onnx_values[name] for name in misshapen}
        self.expected = self._run_with_errors_of([], self._pinned)
        result.has_compared_outputs = True
        change = worst_change(self.expected, actual, self._tolerances, self.precision)
        any_change = worst_change(self.expected, actual, self._tolerances, self.precision, however_tiny=True)

        def effect_of(group: Sequence[_Suspect]) -> OutputChange | None:
            show("following an error to the outputs")
            precision = coarsest(each.tolerance.precision for each in group)
            right = self._seeded_outputs
            wrong = self._run_with_errors_of(group, self._uninitialized)
            return worst_change(right, wrong, self._tolerances, precision, however_tiny=are_beyond_rounding(group))

        worst_first = sorted(self._suspects, key=lambda each: -each.difference.size)
        # Both sides go on with the same random results, and so may agree in spite of an error before those.
        guilty = dict(reaching_an_output(worst_first, effect_of)) if any_change or self.follows_chance else {}
        result.mismatches += [self._mismatch(each, guilty[each]) for each in self._suspects if each in guilty]
        result.notes += remarks_on_outputs(self.expected, actual)
        if unreadable := [name for name in self._outputs.values() if name not in self.expected]:
            result.notes.append(
                f"these outputs are no tensors of NumPy's dtypes, and were not compared: {naming(unreadable)}"
            )
        for words, names in (
            ("random results were not compared", self._random),
            ("these nodes give bfloat16 or have no value in ONNX, and were not compared", list(self._skipped)),
            ("these nodes chose another of several equal elements", self._tied),
            ("these nodes get an input of the wrong shape, and were not compared", self._behind_misshapen),
        ):
            if names:
                result.notes.append(f"{words}: {naming(names)}")
        harmless = [each.node.name for each in self._suspects if each not in guilty]
        note_harmless(result, "nodes", harmless, None if change or guilty else any_change)
        if change and not guilty:
            if change.difference.specials or change.difference.shapes:
                result.mismatches.append(change.as_mismatch("no node can be named", "lowering"))
            elif change.difference.exceeds(self._tolerances.of([self.precision or ""])):
                note_drift(result, change)

    @cached_property
    def _seeded_outputs(self) -> dict[str, Array]:
        """The right outputs with torch's own random numbers, through which an error passes as it would in use."""
        return self._run_with_errors_of([], self._uninitialized) if self.follows_chance else self.expected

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
        is_uninitialized = "empty" in str(node.target)
        is_random = is_uninitialized or not torch.equal(state, torch.get_rng_state())
        pairs = {slot: (to_array(value), self._onnx_value(node, slot)) for slot, value in _slots(node, result)}
        pairs = {slot: pair for slot, pair in pairs.items() if pair[0] is not None and pair[1] is not None}
        # A number may be held as a tensor of one element.
        pairs = {
            slot: (own, other.reshape(()) if own.ndim == 0 and other.size == 1 else other)
            for slot, (own, other) in pairs.items()
        }
        # A value of another shape cannot be handed to torch, so the two sides no longer have the same inputs.
        has_misshapen_input = not self._misshapen.isdisjoint(node.all_input_nodes)
        if any(own.shape != other.shape for own, other in pairs.values()) or (has_misshapen_input and not pairs):
            self._misshapen |= {node, *(user for user in node.users if user.target is operator.getitem)}
        if is_random:
            self._random.append(node.name)
            own_values = {slot: to_array(value) for slot, value in _slots(node, result)}
            self._pinned |= {slot: each for slot, each in own_values.items() if each is not None}
            self._pinned |= {slot: other for slot, (own, other) in pairs.items() if own.shape == other.shape}
            if is_uninitialized:
                self._uninitialized |= {slot: self._pinned[slot] for slot in own_values if slot in self._pinned}
        elif pairs and has_misshapen_input:
            self._behind_misshapen.append(node.name)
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
        if not wrong or is_rounding_of_sum(node, interpreter, wrong.values()):
            return
        if is_tie(node, interpreter, [pairs[slot] for slot in wrong]):
            self._tied.append(node.name)
            self._pinned |= {slot: other for slot, (_, other) in pairs.items()}
        else:
            self._suspects.append(_Suspect(node, max(wrong.values(), key=lambda each: each.size), tolerance))
            self._local |= {slot: pairs[slot] for slot in wrong}

    def _mismatch(self, suspect: _Suspect, effect: str) -> Mismatch:
        difference = suspect.difference
        message = f"{difference.text(suspect.tolerance)}; its lowering to ONNX is wrong\n{effect}"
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

    def _run_with_errors_of(self, suspects: Sequence[_Suspect], pinned: Mapping[_Slot, Array]) -> dict[str, Array]:
        """The outputs of the graph in torch, with the errors of these nodes put in."""
        names = {each.node.name for each in suspects}

        def changed(slot: _Slot, value: Any) -> Any:
            if slot in pinned:
                return _like(value, pinned[slot])
            if slot[0] in names and slot in self._local:
                return _with_error(value, *self._local[slot])
            return value

        torch.manual_seed(0)  # This is a copy of the program's process.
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
