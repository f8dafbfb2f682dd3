"""One trial for wrong numbers: how far the model's outputs move when the converter computes only some of its nodes."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

from ..._conversion.replay import Stage
from ..._graph.cuts import CuttableGraph, Plan
from ..._values.leaves import leaves_of
from .measure import Array, Tolerance, measure
from .reference import as_array

_MAX_STEPS_OF_A_SMALL_CUT = 2
MAX_ERROR = 1e9  # It stands for a NaN, an infinity or another shape, since JSON has no infinity.


def error_between(expected: Iterable[Any], actual: Iterable[Any], tolerance: Tolerance) -> float:
    """The largest error of any output. An integer that must be equal, and is not, exceeds the tolerance."""
    largest = 0.0
    for own, given in zip(expected, actual, strict=True):
        leaves = zip(leaves_of(own), leaves_of(given), strict=True) if own is not None and given is not None else ()
        for first, second in ((as_array(first), as_array(second)) for first, second in leaves):
            if first is not None and second is not None:
                error = measure("", first, second, tolerance.precision)
                largest = max(largest, error.size, tolerance.share * 2 * tolerance.is_exceeded_by(error))
    return min(largest, MAX_ERROR)


class CutTrials:
    """The trials on one graph, whose run has the inputs on which the artifact differs."""

    def __init__(self, graph: CuttableGraph, converter: Any, tolerance: Tolerance) -> None:
        self._graph = graph
        self._converter = converter
        self._tolerance = tolerance

    def _outputs_with(self, plan: Plan, changed: dict[str, Array]) -> Iterable[Any]:
        if torch := sys.modules.get("torch"):
            torch.manual_seed(0)
        return self._graph.outputs_with(plan, changed).values()

    @cached_property
    def _expected(self) -> list[Any]:
        return list(self._outputs_with(Plan([], [], [], []), {}))

    def error_of(self, plan: Plan, stages: Sequence[Stage], note_start: Callable[[], None]) -> float:
        graph, converter = self._graph, self._converter
        written = list(filter(graph.written_by(plan.steps).__contains__, plan.inputs))
        # A runtime may misread an input's strides, which would put the blame on the node behind a transpose.
        plan = plan._replace(is_contiguous=True, writes_to_inputs=converter._runs_in_torch and graph.has_shared_inputs)
        if not plan.writes_to_inputs:
            plan, written = plan._replace(outputs=list(dict.fromkeys([*plan.outputs, *written]))), []
        names = [*plan.outputs, *written]
        cut = graph.build(plan)

        def results_of(run: Callable[[Any], Any]) -> list[Array]:
            inputs = cut.run_inputs
            inputs = inputs if isinstance(inputs, dict) else tuple(each.clone() for each in inputs)
            outputs = leaves_of(run(inputs))[-len(plan.outputs) :]
            return list(map(as_array, (*outputs, *(inputs[plan.inputs.index(name)] for name in written))))

        own = results_of(cut.own_outputs)
        note_start()
        runner = converter._load(converter.convert(cut, cut.inputs, stages))
        actual = results_of(lambda inputs: runner((), inputs) if isinstance(inputs, dict) else runner(inputs, {}))
        changed = {}
        # A value that is replaced hides any error from before it, so a large cut leaves its rounding out.
        least_change = self._tolerance.share / 100 if len(plan.steps) > _MAX_STEPS_OF_A_SMALL_CUT else 0
        for name, expected, given in zip(names, own, actual, strict=True):
            error = measure(name, expected, given, self._tolerance.precision)
            if error.has_other_shape:
                return MAX_ERROR
            if error.size > (0 if error.is_exact_type else least_change):
                changed[name] = given.reshape(expected.shape).astype(expected.dtype)
        if not plan.steps:
            return MAX_ERROR if error_between(own, actual, self._tolerance) > self._tolerance.share else 0.0
        return error_between(self._expected, self._outputs_with(plan, changed), self._tolerance) if changed else 0.0
