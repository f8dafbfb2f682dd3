"""Compares two ONNX models node by node, with the second's nodes rewired to read the first's values."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._graph.onnx_graph import inputs_of
from . import pairing
from .blame import are_beyond_rounding, naming, note_drift, note_harmless, reaching_an_output
from .difference import (
    QUANTIZED,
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
from .results import CannotCompare, Mismatch, ShowProgress, Verification
from .runtime import Runnable, TooLarge, dtype_of

CHOOSING_OPS = ("TopK", "ArgMax", "ArgMin")
# These only change how a value is stored.
_CONVERSIONS = ("Cast", "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Identity", "Constant")
_MAX_NODES_TO_CHOOSE_FROM = 3


class AddedError(NamedTuple):
    """What the second model's nodes add to one value of the first, given the same inputs."""

    value: str
    difference: Difference
    tolerance: Tolerance


class OnnxPair:
    """Two models with the inputs for the first. The second gets the same, in its own dtypes."""

    def __init__(
        self,
        first: Runnable,
        second: Runnable,
        inputs: Mapping[str, Array],
        tolerances: Tolerances,
        *,
        by_position: bool = False,
    ) -> None:
        self.first = first
        self.second = second
        self.ranking: list[AddedError] = []  # The largest comes first.
        self._inputs = inputs
        self._tolerances = tolerances
        self._outputs = _pair_names("outputs", first.outputs, second.outputs, by_position)
        names = _pair_names("inputs", list(inputs), [each.name for each in second.inputs], by_position)
        dtypes = {each.name: dtype_of(each) for each in second.inputs}
        with np.errstate(all="ignore"):
            self._second_inputs = {names[name]: each.astype(dtypes[names[name]]) for name, each in inputs.items()}
        self._counterparts = pairing.counterparts(first, second, self._outputs)
        self._tied: list[str] = []
        self._values: dict[str, Array] = {}  # The first model's.
        self._local: dict[str, Array] = {}  # The second's, computed from the first's, by the first's names.

    def change_of_outputs(self, *, however_tiny: bool = False) -> OutputChange | None:
        """How the outputs differ when each model runs by itself."""
        expected = self.first.run(self._inputs, self._outputs)
        return self._change(expected, self.second.run(self._second_inputs, self._outputs.values()), however_tiny)

    def _change(
        self, expected: Mapping[str, Array], seconds_values: Mapping[str, Array], however_tiny: bool
    ) -> OutputChange | None:
        actual = {name: seconds_values[other] for name, other in self._outputs.items() if other in seconds_values}
        if not actual.keys() & expected.keys():
            raise CannotCompare("no output is a tensor of a dtype that NumPy has")
        return worst_change(expected, actual, self._tolerances, self._coarsest, however_tiny=however_tiny)

    def compare(self, show: ShowProgress) -> Verification:
        result = Verification(nodes=len(self.first.graph.node), has_compared_outputs=True)
        try:
            self.first.check_room_for_all_values(self._inputs)
        except TooLarge as reason:
            result.notes.append(f"only the outputs were compared, since {reason}")
            if (change := self.change_of_outputs()) and not pairing.random_values(self.second, ()):
                self._judge_outputs_alone(result, change, may_be_drift=False)
            return result

        show("running the first model")
        self._values = self.first.run(self._inputs, {*self.first.producers, *self._outputs})
        show("running the second model")
        outputs, dtypes = self._run_second_alone()
        show("comparing the nodes")
        random = self._rank(dtypes)
        result.compared = len({self.first.producers[each.value] for each in self.ranking})
        if random:
            result.notes.append(f"random values were not compared: {naming(random)}")
        if self._tied:
            result.notes.append(f"these values choose another of several equal elements: {naming(self._tied)}")
        self._note_limits_of_outputs(result, random)
        if not result.compared:
            result.notes.append("the models share no names of values, so no node can be named")
        self._blame(result, outputs, has_random=bool(random), show=show)
        return result

    def _note_limits_of_outputs(self, result: Verification, random: list[str]) -> None:
        outputs = {name: self._values[name] for name in self._outputs if name in self._values}
        if unreadable := [name for name in self._outputs if name not in outputs]:
            result.notes.append(
                f"these outputs are no tensors of NumPy's dtypes, and were not compared: {naming(unreadable)}"
            )
        result.notes += remarks_on_outputs(outputs, self._local)
        # Where both models draw random numbers, the nodes around those are compared all the same.
        has_only_random_outputs = set(random) >= outputs.keys()
        result.has_compared_outputs = bool(result.compared) or not has_only_random_outputs

    @cached_property
    def _coarsest(self) -> str:
        dtypes = [each.dtype.name for each in self._second_inputs.values()]
        precisions = (each for model in (self.first, self.second) for each in pairing.precisions(model, {}).values())
        return coarsest([*dtypes, *precisions]) or "float32"

    def _run_second_alone(self) -> tuple[dict[str, Array], dict[str, Array]]:
        """Gives its outputs, and the dtype of each counterpart that has the right shape."""
        values = self.second.run(
            self._second_inputs, {*self._outputs.values(), *(each.name for each in self._counterparts.values())}
        )
        dtypes = {}
        for name, counterpart in self._counterparts.items():
            expected = self._values.get(name)
            actual = values.get(counterpart.name)
            if expected is not None and actual is not None and expected.shape == actual.shape:
                dtypes[name] = actual.dtype
        self._counterparts = {name: self._counterparts[name] for name in dtypes}
        return {name: values[name] for name in self._outputs.values() if name in values}, dtypes

    def _rank(self, dtypes: Mapping[str, Array]) -> list[str]:
        """Measures each value that has a counterpart, and returns the names of those that are random."""
        counterparts = self._counterparts
        replaced = {each.name: each.encode(self._values[name], dtypes[name]) for name, each in counterparts.items()}
        local = self.second.run(self._second_inputs, replaced, replaced)
        known = {
            each.name: QUANTIZED if each.scale is not None else dtypes[name].name for name, each in counterparts.items()
        }
        precisions = pairing.precisions(
            self.second, known | {name: each.dtype.name for name, each in self._second_inputs.items()}
        )
        firsts_precisions = pairing.precisions(
            self.first, {name: self._values[name].dtype.name for name in counterparts}
        )
        random = pairing.random_values(self.second, known)
        for name, counterpart in counterparts.items():
            if counterpart.name not in random:
                expected = self._values[name]
                actual = self._local[name] = counterpart.decode(local[counterpart.name])
                on_the_way = (firsts_precisions[name] or "", precisions[counterpart.name] or "")
                tolerance = self._tolerances.of([expected.dtype.name, known[counterpart.name], *on_the_way])
                difference = measure(expected, actual, is_quantized=tolerance.precision == QUANTIZED)
                if difference.exceeds(tolerance) and self._is_tie(name, actual, tolerance):
                    self._tied.append(name)
                    difference = Difference(is_exact_type=True)
                self.ranking.append(AddedError(name, difference, tolerance))
        # A value that overflows the second's dtype makes its consumers overflow too, through no fault of theirs.
        overflowed = {
            name for name, each in counterparts.items() if _overflows(self._values[name], replaced[each.name])
        }
        if overflowed:
            self.ranking = [each for each in self.ranking if overflowed.isdisjoint(self._known_inputs(each.value))]
        self.ranking.sort(key=lambda each: -each.difference.size)
        return [name for name, each in counterparts.items() if each.name in random]

    def _is_tie(self, value: str, indices: Array, tolerance: Tolerance) -> bool:
        """Whether these indices choose elements that equal the first model's choice, within the tolerance."""
        node = self.first.graph.node[self.first.producers[value]]
        expected = self._values[value]
        is_choice = node.op_type in CHOOSING_OPS and expected.dtype.kind == indices.dtype.kind == "i"
        source = ChainMap(self._values, dict(self._inputs)).get(node.input[0]) if is_choice else None
        if source is None:
            return False
        axis = next((each.i for each in node.attribute if each.name == "axis"), -1 if node.op_type == "TopK" else 0)
        if not 0 <= indices.min() <= indices.max() < source.shape[axis]:
            return False
        if expected.ndim < source.ndim:
            expected, indices = (np.expand_dims(each, axis) for each in (expected, indices))
        chosen = (np.take_along_axis(source, each, axis) for each in (expected, indices))
        return not measure(*chosen, is_quantized=tolerance.precision == QUANTIZED).exceeds(tolerance)

    def _known_inputs(self, value: str) -> set[str]:
        nodes = (self.first.graph.node[each] for each in pairing.nodes_behind(self.first, value, self._counterparts))
        return {name for node in nodes for name in inputs_of(node) if name in self._counterparts}

    def _blame(
        self, result: Verification, seconds_outputs: Mapping[str, Array], *, has_random: bool, show: ShowProgress
    ) -> None:
        suspects = [each for each in self.ranking if each.difference.exceeds(each.tolerance)]
        expected = {name: self._values[name] for name in self._outputs if name in self._values}
        change = self._change(expected, seconds_outputs, however_tiny=False)
        any_change = self._change(expected, seconds_outputs, however_tiny=True)
        drawn = {
            name: self._values[name] for name in pairing.random_values(self.first, self._values) if name in self._values
        }

        def effect_of(group: Sequence[AddedError]) -> OutputChange | None:
            show("following an error to the outputs")
            errors = {each.value: self._local[each.value].astype(self._values[each.value].dtype) for each in group}
            replaced = drawn | errors
            actual = self.first.run(self._inputs, expected, replaced) | replaced
            precision = coarsest(each.tolerance.precision for each in group)
            return worst_change(expected, actual, self._tolerances, precision, however_tiny=are_beyond_rounding(group))

        # Errors may cancel out, as when a scale is folded into the next node. The outputs then agree.
        # So they do after an overflow of float16, which onnxruntime computes in float32 on a CPU, unlike a device.
        may_matter = any_change or any(each.difference.is_not_finite for each in suspects)
        guilty = dict(reaching_an_output(suspects, effect_of)) if may_matter else {}
        in_order = sorted(guilty, key=lambda each: self.first.producers[each.value])
        # A node with several wrong values counts once.
        by_node = {
            mismatch.node: mismatch for mismatch in (self._mismatch(each, guilty[each]) for each in in_order[::-1])
        }
        result.mismatches += reversed(by_node.values())
        harmless = [each.value for each in suspects if each not in guilty]
        note_harmless(result, "values", harmless, None if change or guilty else any_change)
        if change and not guilty and not has_random and not self._tied:
            self._judge_outputs_alone(result, change, may_be_drift=bool(result.compared))

    def _judge_outputs_alone(self, result: Verification, change: OutputChange, *, may_be_drift: bool) -> None:
        difference = change.difference
        if difference.exceeds(self._tolerances.of([self._coarsest])):
            if may_be_drift and not (difference.shapes or difference.specials):
                note_drift(result, change)
            else:
                result.mismatches.append(change.as_mismatch("no node can be named"))

    def _mismatch(self, error: AddedError, effect: str) -> Mismatch:
        position, remarks = self.node_for(error.value)
        message = f"{error.difference.text(error.tolerance)}\n{effect}"
        if position is None:
            message = f"{message}\nno node can be named, since the models share no names of inner values"
        return Mismatch(
            message,
            position,
            error=error.difference.share,
            is_not_finite=error.difference.is_not_finite,
            tolerance=error.tolerance.share,
            group=self.nodes_at_work(error.value),
            remarks=remarks,
        )

    def nodes_at_work(self, value: str) -> list[int]:
        """The first model's nodes since the last values that both have, less those that can have had no effect."""
        positions = pairing.nodes_behind(self.first, value, self._counterparts)
        return [each for each in positions if self._has_effect(self.first.graph.node[each])] or positions[-1:]

    @cached_property
    def _variable_values(self) -> set[str]:
        return pairing.computed_from_inputs(self.first)

    def _has_effect(self, node: Any) -> bool:
        values = ChainMap(self._values, dict(self._inputs))
        output = values.get(node.output[0]) if len(node.output) == 1 else None
        is_copy = output is not None and any(
            np.array_equal(values[name], output) for name in node.input if name in values
        )
        return not is_copy and not self._variable_values.isdisjoint(node.output)

    def node_for(self, value: str) -> tuple[int | None, list[str]]:
        """The position of the first model's node that answers for a value, with a remark if it stands for several.

        It is None if the value stands for the whole model.
        """
        first_nodes = self.first.graph.node
        positions = self.nodes_at_work(value)
        if len(positions) == 1:
            return positions[0], []
        if len(positions) > _MAX_NODES_TO_CHOOSE_FROM and self._counterparts.keys() <= self._outputs.keys():
            return None, []
        known = {each.name for each in self._counterparts.values()}
        second_nodes = (
            self.second.graph.node[each]
            for each in pairing.nodes_behind(self.second, self._counterparts[value].name, known)
        )
        second_ops = [node.op_type for node in second_nodes if node.op_type not in _CONVERSIONS]
        ops = [first_nodes[each].op_type for each in positions]
        remark = (
            f"it is compared as part of {naming(ops)}, for which the second model has {naming(second_ops) or 'nothing'}"
        )
        kept = [each for each in positions if any(first_nodes[each].op_type in op for op in second_ops)]
        # A node that has vanished before one that was kept is the likeliest cause. One behind it was folded into it.
        # And a quantiser folds a ReLU into the range of the value before it.
        vanished = [each for each in positions if each not in kept and (not kept or each < kept[-1])]
        is_quantized = self._coarsest == QUANTIZED
        return (kept[::-1] if kept and (is_quantized or not vanished) else vanished)[0], [remark]


def _overflows(value: Array, encoded: Array) -> bool:
    return (
        encoded.dtype != value.dtype
        and encoded.dtype.kind == "f"
        and bool((np.isinf(encoded) & np.isfinite(value)).any())
    )


def _pair_names(what: str, first: Sequence[str], second: Sequence[str], by_position: bool) -> dict[str, str]:
    """The second model's name for each of the first's: the same one, or else the one in the same place."""
    if not by_position and set(first) <= set(second) and (what == "outputs" or len(first) == len(second)):
        return {name: name for name in first}
    if len(first) != len(second):
        raise CannotCompare(f"the models have different {what}: {naming(first)} against {naming(second)}")
    return dict(zip(first, second, strict=True))
