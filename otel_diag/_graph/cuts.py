"""Cuts some nodes out of a graph, with the real values that enter them. A subclass for each format builds the cut."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from .._journal.recipes import Recipe
from .node import Node

Values = Mapping[str, Any]
# The values that replace the model's own, by the position of the step after which they do.
Replacements = Mapping[int, Values]


class Step(NamedTuple):
    """A node of the graph, with the names of the values that it reads and gives."""

    original: Any
    inputs: Sequence[str]
    outputs: Sequence[str]
    is_op: bool = True  # False for a node that only packs, unpacks or measures values. A cut has those as needed.
    is_view: bool = False  # It only rearranges its first input, whose memory its result may share.
    is_in_place: bool = False  # It writes to its first input.


class Plan(NamedTuple):
    """What a cut consists of."""

    steps: list[int]
    inputs: list[str]
    constants: list[str]
    outputs: list[str]  # An input among these is passed through.
    is_contiguous: bool = False  # The inner values that become inputs lose their strides.
    uses_outputs: bool = False  # Each output goes through one more op, which stands for any that would use it.
    writes_to_inputs: bool = False  # The cut changes its inputs in place, and not copies of them.


class Cut:
    """A part of a model, ready to be converted. `Converter.convert` gets it as `graph`."""

    # How the program gave its model: "exported", "decomposed", "traced" or "module"; "path", "bytes" or "proto".
    form: str
    inputs: Any  # A tuple of tensors for torch, and arrays by name for ONNX.
    run_inputs: Any  # The same, from the inputs on which the converted model failed as it ran.

    is_whole = False  # It is the whole model, so the options that name its inputs and outputs apply.
    has_inner_strides = False  # An inner value that has become an input is not contiguous.

    def model(self) -> Any:
        """The cut in the form in which the program gave its model to the converter."""
        raise NotImplementedError

    def own_outputs(self, inputs: Any) -> Sequence[Any]:
        """What the source model's own runtime makes of the cut."""
        raise NotImplementedError

    def recipe(self) -> Recipe | None:
        raise NotImplementedError


class CuttableGraph:
    """A graph with its example inputs. A node is known by its position in `steps`."""

    steps: list[Step]
    inputs: dict[str, Any]
    run_inputs: dict[str, Any] | None = None  # Those of a failed run of the converted model.
    outputs: list[str]
    tensors: set[str]  # The values that can enter or leave a cut. A cut computes any other value itself.
    # A cut computes these tensors itself too: shapes, and complex ones, which few tools take as inputs.
    recomputed: Collection[str] = ()
    has_shared_inputs = False  # A cut can write to the very tensors that it is given.

    def describe(self, position: int) -> list[Node]:
        """A node, or the nodes inside it if it is a branch or a loop."""
        raise NotImplementedError

    def run(
        self, steps: list[int], inputs: Values, wanted: Sequence[str], replaced: Replacements | None = None
    ) -> dict[str, Any]:
        """Runs these steps of the source model, and gives the wanted values."""
        raise NotImplementedError

    def build(self, plan: Plan) -> Cut:
        raise NotImplementedError

    @cached_property
    def ops(self) -> list[int]:
        return [position for position, step in enumerate(self.steps) if step.is_op]

    @cached_property
    def producers(self) -> dict[str, int]:
        return {name: position for position, step in enumerate(self.steps) for name in step.outputs}

    @cached_property
    def written(self) -> set[str]:
        """The values that an op changes in place, also through a view."""
        return self.written_by(range(len(self.steps)))

    def written_by(self, positions: Sequence[int]) -> set[str]:
        found: set[str] = set()
        for step in (self.steps[position] for position in reversed(positions)):
            if step.is_in_place or (step.is_view and not found.isdisjoint(step.outputs)):
                found.update(step.inputs[:1])
        return found

    @cached_property
    def _variable(self) -> set[str]:
        """The values that depend on the model's inputs. The others stay constants in a cut, as weights do."""
        found = set(self.inputs) | (self.written & self.producers.keys())
        for step in self.steps:
            if not found.isdisjoint(step.inputs):
                found.update(step.outputs)
        return found

    def feed(self, tensors: Sequence[Any]) -> None:
        """Makes these the inputs of the run, if there is one for each tensor that the graph takes."""
        names = [name for name in self.inputs if name in self.tensors]
        if len(tensors) == len(names):
            self.run_inputs = self.inputs | dict(zip(names, tensors, strict=True))

    def outputs_with(self, plan: Plan, changed: Values) -> dict[str, Any]:
        """The outputs of the run and the inputs that it writes to, if the plan's steps gave these values."""
        last_write = max((each for each in plan.steps if self.steps[each].is_in_place), default=-1)
        written = self.written_by(plan.steps)
        replaced: dict[int, dict[str, Any]] = {}
        for name, value in changed.items():
            position = max(self.producers.get(name, -1), last_write if name in written else -1)
            replaced.setdefault(position, {})[name] = value
        wanted = list(dict.fromkeys([*self.outputs, *(name for name in self.inputs if name in self.written)]))
        return self.run(list(range(len(self.steps))), self.run_inputs or self.inputs, wanted, replaced)

    def is_inner_complex(self, name: str) -> bool:
        """Whether a cut must give this value as pairs of reals. A view, such as a conjugate, may not allow that."""
        is_inner = name in self.recomputed and name in self.producers and name not in self.outputs
        return is_inner and not self.steps[self.producers[name]].is_view

    def values(self, names: Sequence[str], inputs: Values, before: int = 0) -> dict[str, Any]:
        """The real values, as they are when the step at the position `before` is reached."""
        writes = [position for position, step in enumerate(self.steps[:before]) if step.is_in_place]
        starts = [*writes, *(self.producers[name] for name in names if name in self.producers)]
        return self.run(sorted(self.ancestors(starts)), inputs, names) if names else {}

    def ancestors(self, positions: Iterable[int]) -> list[int]:
        """These steps and all that lead to them, nearest first."""
        found = list(dict.fromkeys(positions))
        seen = set(found)
        for position in found:
            producers = {self.producers[name] for name in self.steps[position].inputs if name in self.producers}
            found += sorted(producers - seen, reverse=True)
            seen |= producers
        return found

    def plan(self, chosen: Collection[int]) -> Plan:
        kept = self._with_helpers(chosen)
        steps = sorted(kept)
        given = [name for position in steps for name in self.steps[position].outputs]
        read = dict.fromkeys(name for position in steps for name in self.steps[position].inputs)
        entering = [name for name in read if self.producers.get(name) not in kept]
        inputs = [name for name in entering if name in self._variable and name in self.tensors]
        own_order = {name: position for position, name in enumerate(self.inputs)}
        inputs.sort(key=lambda name: own_order.get(name, len(own_order)))
        constants = [name for name in entering if name not in inputs]
        read_outside = {name for at, step in enumerate(self.steps) if at not in kept for name in step.inputs}
        read_outside.update(self.outputs)
        results = [name for name in given if name in self.tensors]
        outputs = [name for name in results if name in read_outside] or results[-1:]
        if not inputs:  # No converter expects a model without inputs.
            inputs = [name for name in self.inputs if name in self.tensors][:1]
            outputs += inputs
        return Plan(steps, inputs, constants, outputs or inputs[:1])

    def plan_without_nodes(self, chosen: Collection[int]) -> Plan:
        """A graph that only passes on the inputs of a cut. If that graph fails too, then the nodes are not to blame."""
        inputs = self.plan(chosen).inputs
        return Plan([], inputs, [], inputs)

    def _with_helpers(self, chosen: Collection[int]) -> set[int]:
        """Adds the steps that unpack or check these steps' results, and those whose results cannot be inputs."""
        kept = set(chosen)
        for position, step in enumerate(self.steps):
            follows = step.inputs and all(self.producers.get(name) in kept for name in step.inputs)
            if follows and not step.is_op and self.tensors.isdisjoint(step.inputs):
                kept.add(position)
        changed = {name for position in chosen for name in self.steps[position].inputs[:1] if self._changes(position)}
        for position in reversed(range(len(self.steps))):
            if position in kept:
                step = self.steps[position]
                if step.is_view and not changed.isdisjoint(step.outputs):
                    changed.update(step.inputs[:1])
                needed = (
                    each
                    for each in step.inputs
                    if each not in self.tensors or each in self.recomputed or each in changed
                )
                kept.update(self.producers[name] for name in needed if name in self.producers)
        return kept

    def _changes(self, position: int) -> bool:
        """Whether a step writes through a view. Any other write can go to an input of the cut's own."""
        step = self.steps[position]
        producer = self.producers.get(step.inputs[0]) if step.is_in_place and step.inputs else None
        return producer is not None and self.steps[producer].is_view
