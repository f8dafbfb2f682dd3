"""An artifact as something that gives outputs for a case, in the order of the original's."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._conversion.replay import Stage
from ..._values.leaves import leaves_of
from .inputs import Case
from .measure import Array
from .reference import Reference, as_array
from .results import CannotCompare, Ports

if TYPE_CHECKING:
    from .onnx_files import OnnxFile

Run = Callable[[Case], list[Array]]


class Runnable:
    """What a converter has made, with the converter that can load it."""

    ports: Ports | None = None

    def __init__(self, converter: Any, artifact: Any, stages: Sequence[Stage]) -> None:
        self._converter = converter
        self._artifact = artifact
        self._stages = stages
        self.runtime: str = converter._runtime or type(converter).__name__

    def load(self, reference: Reference) -> Run:
        runner = self._converter._load(self._artifact)
        return lambda case: self.aligned(reference.call(runner, case), reference)

    def check_is_fault(self, error: Exception) -> None:
        """Raises CannotCompare if an exception says only that this machine's runtime is not the user's."""
        if reason := self._converter._lack_behind(error):
            raise CannotCompare(reason)

    def precision(self) -> str | None:
        precision: str | None = self._converter.precision(self._artifact, self._stages)
        return precision

    def calibrated_ranges(self) -> dict[int, tuple[float, float]]:
        return {}

    def fixed_sizes(self, reference: Reference) -> dict[tuple[int, int], int]:
        """The dynamic axes of the original's inputs to which a step has given one size."""
        return {}

    def output_names(self, reference: Reference) -> list[str]:
        return reference.output_names

    def aligned(self, outputs: Any, reference: Reference) -> list[Array]:
        names = reference.output_names
        if isinstance(outputs, dict) and outputs.keys() == set(names):
            return [as_array(outputs[name]) for name in names]
        return in_order_of(reference, [as_array(each) for each in leaves_of(outputs)], None)


def in_order_of(reference: Reference, given: list[Any], missing: Any) -> list[Any]:
    """A converter may leave out the outputs that are plain numbers, and may put what the model writes to first."""
    count = len(reference.output_names)
    is_tensor = getattr(reference, "is_tensor", [True] * count)
    if len(given) >= count:
        return given[len(given) - count :]
    if len(given) != sum(is_tensor):
        raise CannotCompare(f"it has {len(given)} outputs, and the original has {count}")
    remaining = iter(given)
    return [next(remaining) if each else missing for each in is_tensor]


class OnnxRunnable(Runnable):
    """An ONNX file. `ports` are those of the file that it was made from, or else `inputs` are its own."""

    runtime = "onnxruntime"

    def __init__(self, file: OnnxFile, ports: Ports | None, inputs: Mapping[str, int], reference: Reference) -> None:
        self.file = file
        self._is_derived = ports is not None
        names = [each.name for each in file.inputs]
        known = ports.inputs if ports else inputs
        if known.keys() >= set(names):
            positions = {name: known[name] for name in names}
        elif len(known) == len(names):
            positions = dict(zip(names, known.values(), strict=True))
        else:
            raise CannotCompare(f"it takes other inputs than the original: {', '.join(names[:8])}")
        if ports is None:
            outputs = in_order_of(reference, file.outputs, "")
        elif set(file.outputs) >= set(filter(None, ports.outputs)):
            outputs = ports.outputs
        elif len(file.outputs) == sum(map(bool, ports.outputs)):
            remaining = iter(file.outputs)
            outputs = [name and next(remaining) for name in ports.outputs]
        else:
            raise CannotCompare(f"it has other outputs than the original: {', '.join(file.outputs[:8])}")
        self.ports: Ports = Ports(positions, outputs, ports.approximations if ports else file.approximations)

    def feeds(self, case: Case) -> dict[str, Array]:
        from .onnx_files import dtype_of

        feeds = {}
        for declared in self.file.inputs:
            array = np.asarray(case.values[self.ports.inputs[declared.name]])
            array = array.reshape(1) if array.ndim == 0 and declared.type.tensor_type.shape.dim else array
            with np.errstate(all="ignore"):
                feeds[declared.name] = array.astype(dtype_of(declared), copy=False)
        return feeds

    def load(self, reference: Reference) -> Run:
        from .onnx_files import session_of

        session = session_of(self.file.path)
        if other := [each.name for each in session.get_outputs() if "bfloat" in each.type or "float8" in each.type]:
            raise CannotCompare(f"the output {other[0]} has a dtype that NumPy lacks")
        names = self.file.outputs
        return lambda case: self.aligned(dict(zip(names, session.run(None, self.feeds(case)), strict=True)), reference)

    def check_is_fault(self, error: Exception) -> None:
        if found := re.search(r"Fatal error: (?!:)(\S+?)\(-?\d+\) is not a registered function/op", str(error)):
            raise CannotCompare(f"it has the custom op {found[1]}, whose library only your own session registers")

    def precision(self) -> str:
        """An export has only the approximations that the model itself asks for."""
        return self.file.precision_beside(self.ports.approximations) if self._is_derived else self.file.precision

    def calibrated_ranges(self) -> dict[int, tuple[float, float]]:
        return {self.ports.inputs[name]: each for name, each in self.file.calibrated_ranges().items()}

    def fixed_sizes(self, reference: Reference) -> dict[tuple[int, int], int]:
        dynamic = {(each.input, each.axis) for each in reference.axes} if self._is_derived else set()
        sizes = {
            (self.ports.inputs[value.name], axis): size.dim_value
            for value in self.file.inputs
            for axis, size in enumerate(value.type.tensor_type.shape.dim)
        }
        return {place: size for place, size in sizes.items() if size > 0 and place in dynamic}

    def output_names(self, reference: Reference) -> list[str]:
        names = zip(self.ports.outputs, reference.output_names, strict=True)
        return [f"output {name}" if name.isdigit() else name or own for name, own in names]

    def aligned(self, outputs: Any, reference: Reference) -> list[Array]:
        return [as_array(outputs.get(name)) for name in self.ports.outputs]
