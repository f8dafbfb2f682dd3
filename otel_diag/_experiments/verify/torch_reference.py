"""A torch model as the original."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from ..._conversion.original import DynamicAxis, Example, Original
from ..._graph import fx
from ..._graph.fx_cuts import dynamic_axes_of
from ..._graph.torch_cuts import tensor_from
from ..._graph.torchscript import WRAPPED_MODEL
from .inputs import EXAMPLE, SCRIPTS_INPUT, Case
from .measure import Array
from .reference import Reference, Rejected, Runner, as_array, reason_in, with_noise
from .results import QUANTIZED, CannotCompare, coarsest
from .torch_noise import RoundingNoise
from .torch_state import ModelState


class TorchReference(Reference):
    """With `sees_writes`, the inputs that the model writes to count among its outputs."""

    has_objects_among_outputs = False  # One of them holds tensors, as a cache does.

    def __init__(self, original: Original, *, sees_writes: bool) -> None:
        self.original = original
        example = example_to_compare(original)
        self.model = example.model.module() if _is_program(example.model) else example.model
        if original.is_in_training is not None and isinstance(self.model, torch.nn.Module):
            self.model.train(original.is_in_training)
        # `torch.export` refuses a branch on data. The ONNX exporter falls back on ways that do not.
        self.may_have_baked_branches = original.program is None or original.onnx_inputs is not None
        self._sees_writes = sees_writes
        self._written: list[int] | None = None
        self._leaves, self._structure = pytree.tree_flatten((tuple(example.args), dict(example.kwargs)))
        self._leaves = [torch.from_numpy(each) if isinstance(each, np.ndarray) else each for each in self._leaves]
        # A weight that Dynamo gives as an input is no part of a case.
        self._places = [
            place
            for place, leaf in enumerate(self._leaves)
            if isinstance(leaf, torch.Tensor | int | float) and not isinstance(leaf, torch.nn.Parameter)
        ]
        weights = list(self.model.parameters()) if isinstance(self.model, torch.nn.Module) else []
        tensors = [each for each in (*self._leaves, *weights) if isinstance(each, torch.Tensor)]
        if device := next((each.device for each in tensors if each.device.type != "cpu"), None):
            raise CannotCompare(f"a tensor is on the device {device}; convert the model on the CPU to verify it")
        given = [self._leaves[place] for place in self._places]
        label = SCRIPTS_INPUT if isinstance(original.program, torch.fx.GraphModule) else EXAMPLE
        self.example = Case(label, [as_array(each) if torch.is_tensor(each) else each for each in given])
        names = _input_names(self.model, example)
        self.input_names = [names[place] if len(names) == len(self._leaves) else "input" for place in self._places]
        self.axes = self._axes_of(example)
        self._state = ModelState(self.model)
        nodes = original.program.graph.nodes if original.program is not None else ()
        values = [*tensors, *(node.meta.get("val", node.meta.get("example_value")) for node in nodes)]
        dtypes = [str(getattr(each, "dtype", "")).removeprefix("torch.") for each in values]
        is_quantized = any("quantize" in fx.op_name(node.target) for node in nodes if node.op == "call_function")
        is_quantized |= any("quantized" in type(each).__module__ for each in self._state.modules)
        self.precision = QUANTIZED if is_quantized else coarsest(*dtypes)

    def _axes_of(self, example: Example) -> list[DynamicAxis]:
        """What the program has asked for overrules what the exported program has kept of that."""
        positions = {id(self._leaves[place]): position for position, place in enumerate(self._places)}
        axes = {}
        for position, node in self._placeholders():
            value = node.meta.get("val")
            for axis, (least, most) in dynamic_axes_of(value).items():
                size = value.shape[axis].node.expr
                # torch reasons as if a size were at least 2, also where the program allows less.
                least = int(getattr(self.original.program.range_constraints.get(size), "lower", least))
                axes[position, axis] = DynamicAxis(position, axis, str(size), least, most)
        asked = [each._replace(input=positions[id(each.input)]) for each in example.axes if id(each.input) in positions]
        for each in asked:
            if each.name or (each.input, each.axis) not in axes:
                axes[each.input, each.axis] = each
        return list(axes.values())

    def _placeholders(self) -> Iterator[tuple[int, Any]]:
        """The exported program's node for each value of a case."""
        program = self.original.program
        if _is_program(program):
            specs = zip(program.graph.nodes, program.graph_signature.input_specs, strict=False)
            nodes = [node for node, spec in specs if spec.kind.name == "USER_INPUT"]
            if len(nodes) == len(self._leaves):
                yield from enumerate(nodes[place] for place in self._places)

    def calibrated_ranges(self) -> dict[int, tuple[float, float]]:
        ranges = {}
        for position, node in self._placeholders():
            for user in node.users:
                if fx.op_name(user.target) == "quantized_decomposed.quantize_per_tensor.default":
                    scale, zero, lowest, highest = user.args[1:5]
                    ranges[position] = (lowest - zero) * scale, (highest - zero) * scale
        return ranges

    def leaves_for(self, case: Case) -> list[Any]:
        """New tensors, with the example's dtypes and strides."""
        leaves = list(self._leaves)
        for place, value in zip(self._places, case.values, strict=True):
            leaves[place] = _tensor_like(leaves[place], value) if isinstance(value, np.ndarray) else value
        return leaves

    def tensors_for(self, case: Case) -> list[Any]:
        return [each for each in self.leaves_for(case) if torch.is_tensor(each)]

    def as_function(self) -> Any:
        """The model as a module that takes and gives only tensors, which is all that `torch.jit.trace` allows."""
        places = [place for place, leaf in enumerate(self._leaves) if torch.is_tensor(leaf)]

        def call(model: Any, tensors: Sequence[Any]) -> tuple[Any, ...]:
            given = dict(zip(places, tensors, strict=True))
            args, kwargs = self._structure.unflatten(given.get(at, leaf) for at, leaf in enumerate(self._leaves))
            return tuple(tensors_among(model(*args, **kwargs)))

        return _Flattened(self.model, call)

    def run(self, case: Case, *, keeps_state: bool = False) -> list[Array]:
        leaves = self.leaves_for(case)
        versions = [_version_of(each) for each in leaves]
        args, kwargs = self._structure.unflatten(leaves)
        try:
            with torch.no_grad():
                outputs = self.model(*args, **kwargs)
            named = list(_named_leaves(outputs, ""))
        except Exception as error:
            self._state.restore()
            raise Rejected(reason_in(error)) from None
        if not keeps_state and self._state.changes():
            self.has_changed_state = True
            self._state.restore()
        if self._written is None:
            objects = [each for each in pytree.tree_leaves(outputs) if not torch.is_tensor(each)]
            self.has_objects_among_outputs = bool(tensors_inside(objects))
            changed = [place for place in self._places if _version_of(leaves[place]) != versions[place]]
            self._written = changed if self._sees_writes else []
        named = [(name, value) for name, value in named if isinstance(value, torch.Tensor | int | float)]
        self.is_tensor = [torch.is_tensor(value) for _, value in named] + [True] * len(self._written)
        self.output_names = [name if name[:1].isalpha() else f"output {name}".strip() for name, _ in named]
        self.output_names += [self.input_names[self._places.index(each)] for each in self._written]
        return [as_array(value) for _, value in named] + [as_array(leaves[place]) for place in self._written]

    def run_with_noise(self, case: Case, amplitude: float, seed: int, is_error_tiny: bool = False) -> list[Array]:
        with suppress(Rejected), RoundingNoise(amplitude, seed, is_error_tiny):
            return self.run(with_noise(case, amplitude, seed, is_everywhere=False))
        return super().run_with_noise(case, amplitude, seed)  # Some ops do not run in a mode, such as `torch.cond`.

    def call(self, runner: Runner, case: Case, *, with_writes: bool = True) -> Any:
        leaves = self.leaves_for(case)
        outputs = runner(*self._structure.unflatten(leaves))
        return [outputs, [leaves[place] for place in self._written]] if self._written and with_writes else outputs

    def reset(self) -> None:
        self._state.restore()

    def state_writers(self, case: Case) -> Any:
        return self._state.writers(lambda: self.run(case, keeps_state=True))


class _Flattened(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any, call: Any) -> None:
        super().__init__()
        setattr(self, WRAPPED_MODEL, model)
        self._call = call

    def forward(self, *tensors: Any) -> Any:
        return self._call(getattr(self, WRAPPED_MODEL), tensors)


def _is_program(model: Any) -> bool:
    return isinstance(model, getattr(getattr(torch, "export", None), "ExportedProgram", ()))


def example_to_compare(original: Original) -> Example:
    """An exported program stands in for a model that the program has changed since."""
    example, program = original.example, original.program
    if example is not None and not (example.is_outdated and _is_program(program)):
        return example
    if _is_program(program) and program.example_inputs is not None:
        return Example(program, *program.example_inputs)
    raise CannotCompare("the converter was given no example inputs")


def _input_names(model: Any, example: Example) -> list[str]:
    """A name for each leaf: its key if it is in a dictionary, and else its parameter's."""
    try:
        parameters = list(inspect.signature(getattr(model, "forward", model)).parameters)
    except (TypeError, ValueError):
        parameters = []
    if isinstance(model, torch.fx.GraphModule):
        parameters = [re.sub(r"^l_|_$", "", node.name) for node in model.graph.nodes if node.op == "placeholder"]
    names: list[str] = []
    given = [(parameters[at] if at < len(parameters) else f"input {at}", each) for at, each in enumerate(example.args)]
    for name, value in (*given, *example.kwargs.items()):
        if isinstance(value, dict) and len(value) == len(pytree.tree_leaves(value)):
            names += map(str, value)
        else:
            count = len(pytree.tree_leaves(value))
            names += [name] if count == 1 else [f"{name}[{number}]" for number in range(count)]
    return names


def tensors_among(outputs: Any) -> list[Any]:
    return [each for _, each in _named_leaves(outputs, "") if torch.is_tensor(each)]


def _named_leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping | list | tuple):
        keys = value.keys() if isinstance(value, Mapping) else getattr(value, "_fields", range(len(value)))
        for key, each in zip(keys, value.values() if isinstance(value, Mapping) else value, strict=True):
            yield from _named_leaves(each, f"{name}_{key}" if name else str(key))
    else:
        leaves = [inner for each in pytree.tree_leaves(value) for inner in tensors_inside(each) or [each]]
        yield from ((name if len(leaves) == 1 else f"{name}_{number}", each) for number, each in enumerate(leaves))


def tensors_inside(value: Any, depth: int = 5) -> list[Any]:
    """The tensors in an object's attributes and containers, in their order."""
    if torch.is_tensor(value):
        return [value]
    parts = (
        value
        if isinstance(value, list | tuple)
        else (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    )
    return [each for part in parts for each in tensors_inside(part, depth - 1)] if depth and not callable(value) else []


def _version_of(value: Any) -> int:
    return value._version if torch.is_tensor(value) and not value.is_inference() else 0


def _tensor_like(example: Any, array: Array) -> Any:
    tensor = tensor_from(array, example.dtype)
    if tensor.shape != example.shape:
        is_channels_last = not example.is_contiguous() and example.is_contiguous(memory_format=torch.channels_last)
        return tensor.contiguous(memory_format=torch.channels_last if is_channels_last else torch.contiguous_format)
    if any(size > 1 and not stride for size, stride in zip(example.shape, example.stride(), strict=True)):
        return example.detach()  # Its elements share their memory.
    return torch.empty_strided(example.shape, example.stride(), dtype=example.dtype).copy_(tensor)
