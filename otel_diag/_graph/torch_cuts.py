"""What the cuts of FX and TorchScript graphs share. It imports torch, so only a trial's process loads it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from .cuts import Cut, CuttableGraph, Plan

# For each dynamic axis of one input: its least and its greatest size, which is None if there is no limit.
Axes = dict[int, tuple[int, int | None]]


class TorchCut(Cut):
    """A part of a torch model."""

    kwargs: dict[str, Any] = {}  # Only the whole model has any.
    is_module = False  # It is made of the model's own calls, and not of the nodes of a captured graph.

    def __init__(self, graph: CuttableGraph, plan: Plan, form: str) -> None:
        self.form = form
        first = min(plan.steps, key=lambda at: (not graph.steps[at].is_op, at), default=0)
        self.values = graph.values([*plan.inputs, *plan.constants], graph.inputs, first)
        fed = self.values if graph.run_inputs is None else graph.values(plan.inputs, graph.run_inputs, first)
        # Each input gets an object of its own, since torch would take two inputs that are one object for one.
        inner = [name for name in plan.inputs if name not in graph.inputs]
        self.has_inner_strides = not all(self.values[name].is_contiguous() for name in inner)
        for values in (self.values, fed) if plan.is_contiguous else ():
            values.update({name: values[name].contiguous() for name in inner})
        self.inputs = tuple(
            self.values[name].detach().requires_grad_(self.values[name].requires_grad) for name in plan.inputs
        )
        self.run_inputs = tuple(fed[name].detach() for name in plan.inputs)
        own = list(graph.inputs)
        # For each input, its position among the whole model's inputs, or None if it is an inner value.
        self.input_positions = [own.index(name) if name in own else None for name in plan.inputs]
        self.dynamic_axes: list[Axes] = [{} for _ in plan.inputs]
        self.module: Any = None

    @property
    def dynamic_shapes(self) -> Sequence[dict[int, Any]] | None:
        """The argument of that name for `torch.export.export`."""
        shapes = tuple({axis: _dimension(*each) for axis, each in axes.items()} for axes in self.dynamic_axes)
        return shapes if any(shapes) else None

    def own_outputs(self, inputs: Any) -> Sequence[Any]:
        outputs = self.module(*inputs)
        return outputs if isinstance(outputs, tuple) else [outputs]

    def exported(self) -> Any:
        return torch.export.export(self.module, self.inputs, dynamic_shapes=self.dynamic_shapes, strict=False)

    def model(self) -> Any:
        if self.form == "traced":
            return torch.jit.trace(self.module, self.inputs, check_trace=False).eval()
        if self.form == "decomposed":
            return self.exported().run_decompositions({})
        return self.exported() if self.form == "exported" else self.module


def _dimension(least: int, greatest: int | None) -> Any:
    return torch.export.Dim.AUTO if greatest is None else torch.export.Dim.AUTO(min=least, max=greatest)


def tensor_from(array: Any, dtype: Any) -> Any:
    """A complex tensor comes as pairs of reals."""
    tensor = torch.tensor(array)
    return torch.view_as_complex(tensor.contiguous()).to(dtype) if dtype.is_complex else tensor.to(dtype)


def copy_of(value: Any) -> Any:
    """A copy with the same strides, to which the source model may write."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else value
