"""The original model, as something that gives the expected outputs. This file has the one for ONNX."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..._conversion.original import DynamicAxis
from ..._platform import system
from ..._source.headline import shortened
from .inputs import EXAMPLE, Case, is_constant
from .measure import Array
from .results import CannotCompare, Ports

# Takes a call's positional and named inputs, and gives its outputs.
Runner = Callable[[tuple[Any, ...], Mapping[str, Any]], Any]

_MAX_REASON_LENGTH = 300


class Rejected(Exception):
    """The original model does not take these inputs."""


class Reference:
    """An output that is no array of numbers is None."""

    example: Case
    input_names: list[str]
    output_names: list[str]  # They are known after the first run.
    axes: Sequence[DynamicAxis] = ()
    precision = "float32"
    ports: Ports | None = None
    may_have_baked_branches = True
    has_changed_state = False  # A run has left the model other than it was.

    def run(self, case: Case, *, keeps_state: bool = False) -> list[Array]:
        """Raises Rejected if the model raises."""
        raise NotImplementedError

    def run_with_noise(self, case: Case, amplitude: float, seed: int, is_error_tiny: bool = False) -> list[Array]:
        """The outputs, had each value been rounded otherwise by about this share."""
        return self.run(with_noise(case, amplitude, seed, is_everywhere=True))

    def call(self, runner: Runner, case: Case) -> Any:
        """Gives a case to a converted model, in the form in which the original takes it."""
        raise NotImplementedError

    def case_from(self, label: str, given: Sequence[tuple[str | None, Array]], ports: Ports | None) -> Case | None:
        """The case for the inputs of one of the program's runs, each with its name. None if they do not fit."""
        values = list(self.example.values)
        places = [position for position, value in enumerate(values) if isinstance(value, np.ndarray)]
        names = ports.inputs if ports else {name: position for position, name in enumerate(self.input_names)}
        named = {names.get(name, -1): array for name, array in given if name is not None}
        unnamed = [array for name, array in given if name is None]
        places = [each for each in places if each not in named]
        if -1 in named or (len(places) != len(unnamed) and not ports):
            return None
        for position, array in (*named.items(), *zip(places, unnamed, strict=False)):
            old = values[position]
            values[position] = array.astype(old.dtype) if isinstance(old, np.ndarray) else type(old)(array.item())
        return Case(label, values)

    def calibrated_ranges(self) -> dict[int, tuple[float, float]]:
        return {}

    def reset(self) -> None:
        """Puts the model's state back, and frees what running it took."""


def with_noise(case: Case, amplitude: float, seed: int, *, is_everywhere: bool) -> Case:
    """A constant input always gets noise, since what a normalisation makes of it is nothing but rounding."""
    generator = np.random.default_rng(seed)
    values = list(case.values)
    for position, value in enumerate(values):
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and (is_everywhere or is_constant(value)):
            sizes = (abs(value.flat[0]) or 1) if is_constant(value) else np.where(value % 0.25, value, 0)
            values[position] = (value + sizes * amplitude * generator.standard_normal(value.shape)).astype(value.dtype)
    return case._replace(values=values)


def as_array(value: Any) -> Array:
    """Any tool's tensor as a NumPy array of its own, with a complex number as two reals. None for anything else."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().resolve_conj().resolve_neg()
        value = value.dequantize() if value.is_quantized else value.to_dense()
        value = value.float() if value.is_floating_point() and "float" not in str(value.dtype)[:11] else value
    value = value.numpy() if hasattr(value, "numpy") else value
    if not isinstance(value, np.ndarray | np.generic | int | float):
        return None
    array = np.array(value)
    if array.dtype.kind == "c":
        return np.stack([array.real, array.imag], -1)
    if array.dtype.name.startswith(("bfloat", "float8")):
        return array.astype(np.float32)
    return array if array.dtype.kind in "fiub" else None


class OnnxReference(Reference):
    """An ONNX file as it is written, with no optimisations. Without `inputs_file`, the example is made up."""

    def __init__(self, path: str, inputs_file: str = "") -> None:
        from .onnx_files import onnx_file
        from .onnx_inputs import declared_shape, load_example, made_up_examples

        system.return_large_blocks()
        model = self.file = onnx_file(path)
        self._session: Any = None
        self.input_names = [each.name for each in model.inputs]
        self.output_names = model.outputs
        self.ports = Ports(
            {name: position for position, name in enumerate(self.input_names)}, model.outputs, model.approximations
        )
        self.precision = model.precision
        self.axes = [
            DynamicAxis(position, axis, None if size == "?" else size)
            for position, value in enumerate(model.inputs)
            for axis, size in enumerate(declared_shape(value))
            if isinstance(size, str)
        ]
        if inputs_file:
            self.example = Case(EXAMPLE, load_example(inputs_file, model))
            return
        for values in made_up_examples(model):
            self.example = Case("made-up inputs", values, is_made_up=True)
            with suppress(Rejected):
                self.run(self.example)
                return

    def run(self, case: Case, *, keeps_state: bool = False) -> list[Array]:
        from .onnx_files import session_of

        try:
            self._session = self._session or session_of(self.file.path, is_optimized=False)
        except Exception as error:
            raise CannotCompare(f"onnxruntime cannot load {self.file.path}: {reason_in(error)}") from None
        try:
            return list(map(as_array, self._session.run(None, dict(zip(self.input_names, case.values, strict=True)))))
        except Exception as error:
            raise Rejected(reason_in(error)) from None

    def call(self, runner: Runner, case: Case) -> Any:
        return runner((), dict(zip(self.input_names, case.values, strict=True)))

    def reset(self) -> None:
        self._session = None


def reason_in(error: BaseException) -> str:
    text = shortened(" ".join(str(error).removeprefix("[ONNXRuntimeError] : ").split()), _MAX_REASON_LENGTH)
    return text if type(error).__module__.startswith("onnxruntime") else f"{type(error).__name__}: {text}"
