"""Reads `dynamic_shapes` and `dynamic_axes`: which axes of which example inputs were asked to be dynamic."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..._conversion.original import DynamicAxis


class AskedAxis(NamedTuple):
    """One axis that the user wants to be dynamic."""

    tensor: Any
    path: str  # How the input is called, as `batch['ids']`.
    axis: int
    name: str | None
    root_name: str | None  # The name of the dimension from which it is derived, or else its own.
    least: int = 0
    most: int | None = None

    def as_declared(self) -> DynamicAxis:
        return DynamicAxis(self.tensor, self.axis, self.name, self.least, self.most)

    @property
    def label(self) -> str:
        place = f"axis {self.axis} of {self.path}"
        return f"dimension {self.name} ({place})" if self.name else place


def _is_tensor(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor)


def named_inputs(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs by their parameters' names. Those that `**kwargs` takes go by their own."""
    signature = inspect.signature(getattr(model, "forward", model))
    inputs: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        inputs |= value if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD else {name: value}
    return inputs


def tensors_among(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The example tensors, in the order of the exported model's inputs."""
    leaves = sys.modules["torch.utils._pytree"].tree_leaves(list(named_inputs(model, args, kwargs).values()))
    return list(filter(_is_tensor, leaves))


def from_dynamic_shapes(model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], shapes: Any) -> list[AskedAxis]:
    if hasattr(shapes, "dynamic_shapes"):
        shapes = shapes.dynamic_shapes(model, tuple(args), dict(kwargs))  # It is a ShapesCollection or the like.
    inputs = named_inputs(model, args, kwargs)
    specs = shapes if isinstance(shapes, Mapping) else dict(zip(inputs, shapes, strict=False))
    return [axis for name, value in inputs.items() for axis in _axes_in(name, value, specs.get(name))]


def from_dynamic_axes(tensors: list[Any], input_names: Sequence[str], axes: Mapping[str, Any]) -> list[AskedAxis]:
    asked: list[AskedAxis] = []
    for name, tensor in zip(input_names, tensors, strict=False):
        spec = axes.get(name) or {}
        # A list gives only the numbers of the axes, and no names for them.
        asked += _axes_in(name, tensor, spec if isinstance(spec, Mapping) else dict.fromkeys(spec, ""))
    return asked


def _axes_in(path: str, value: Any, spec: Any) -> Iterator[AskedAxis]:
    if not isinstance(spec, Mapping | list | tuple):
        return
    entries = spec.items() if isinstance(spec, Mapping) else enumerate(spec)
    if _is_tensor(value):
        for axis, dimension in entries:
            if isinstance(axis, int) and axis < value.dim() and _is_dynamic(dimension):
                least, most = (getattr(dimension, name, None) for name in ("min", "max"))
                limits = least if type(least) is int else 0, most if type(most) is int else None
                yield AskedAxis(
                    value, path, axis, _name_of(dimension), _name_of(getattr(dimension, "root", dimension)), *limits
                )
        return
    children = _children_of(value)
    for key, child_spec in entries:
        if key in children:
            yield from _axes_in(f"{path}[{key!r}]", children[key], child_spec)


def _children_of(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    # The spec of any other container, such as a dataclass, is a list in the order in which torch flattens it.
    children = sys.modules["torch.utils._pytree"].tree_leaves(value, is_leaf=lambda each: each is not value)
    return dict(enumerate(children))


def _is_dynamic(dimension: Any) -> bool:
    """`Dim.AUTO` leaves the choice to torch, so it asks for nothing."""
    if _name_of(dimension) or dimension == "":
        return True
    hint = getattr(dimension, "type", dimension)
    return getattr(hint, "name", None) == "DYNAMIC"


def _name_of(dimension: Any) -> str | None:
    return (dimension if isinstance(dimension, str) else getattr(dimension, "__name__", None)) or None
