"""The model as the program gave it to a converter, which is kept only for a verification."""

from __future__ import annotations

import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from .._codec import Struct
from .._source.origin import Origin
from . import registry

# The calls with which a program captures its model.
EXPORT = "torch.export.export"
TRACE = "torch.jit.trace"
DECOMPOSE = "run_decompositions"


class Place(Struct, frozen=True):
    """One of the program's calls of a function, by the text of its line and its number among the calls from there."""

    function: str
    line: str
    number: int


class DynamicAxis(NamedTuple):
    """An axis that the program has declared to be dynamic."""

    input: Any  # The example's tensor. In the helper it is that tensor's position.
    axis: int
    name: str | None = None  # It may be a formula, such as `2*length`.
    least: int = 0
    most: int | None = None


@dataclass
class Example:
    """A torch model with its example inputs."""

    model: Any
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    axes: Sequence[DynamicAxis] = ()
    changed_by: str = ""  # The step that has quantised the model since.
    capture: Sequence[tuple[str, Mapping[str, Any]]] = ()  # The program's own calls, with their options.
    place: Place | None = None  # That of the first of those calls.

    def __post_init__(self) -> None:
        self._weights = self._weights_now()

    def _weights_now(self) -> list[object]:
        is_module = isinstance(self.model, sys.modules["torch"].nn.Module)
        modes = [each.training for each in self.model.modules()] if is_module else []
        return [
            *modes,
            *((id(each), each.dtype, each.device) for each in (self.model.parameters() if is_module else ())),
        ]

    def on_inputs_of(self, later: Example) -> Example:
        """For a captured graph that is converted with an example of its own. This one's model is still the original."""
        return (
            later
            if self.is_outdated
            else replace(later, model=self.model, changed_by=self.changed_by, capture=self.capture, place=self.place)
        )

    @property
    def is_outdated(self) -> bool:
        """Whether the program has changed the model's mode or its dtype since the capture."""
        return bool(vars(self).get("_was_outdated", self._weights != self._weights_now()))

    def __getstate__(self) -> dict[str, Any]:
        """In a snapshot the weights get other ids."""
        return vars(self) | {"_was_outdated": self.is_outdated}


@dataclass(eq=False)
class Original:
    """What one conversion began with."""

    model: Any  # A torch module, a function or an exported program; or an ONNX model, its path or its bytes.
    example: Example | None = None
    program: Any = None  # The ExportedProgram or Dynamo's graph, if the tool has captured one.
    is_traced: bool = False
    has_tracer_warnings: bool = False
    is_in_training: bool | None = None  # The mode into which the tool puts the model, if it does.
    fixed_axes: Sequence[tuple[str, Origin]] = ()  # Why the capture has lost a dimension that was to be dynamic.
    onnx_inputs: Mapping[str, int] | None = None  # For each name, the position among the example's tensors and numbers.
    rewrites: dict[str, list[str]] = field(default_factory=dict)  # The optimiser's rules, by the FX node's name.
    imported: Any = None  # The tool's first form of the model, if that holds weights which the artifact lacks.
    inputs_file: str = ""  # An `.npz` file with inputs for an ONNX model.


# A conversion in several stages needs its original at the last of them, which may never come.
_latest: deque[Original] = deque(maxlen=4)


def remember_original(model: Any, inputs: Any, details: Mapping[str, Any]) -> Callable[[], Original | None]:
    """Gives a weak reference. `details` are those of `source_for`."""
    model = os.path.abspath(model) if isinstance(model, str | os.PathLike) else model
    original = Original(model, is_traced=bool(details.get("is_traced")))
    if torch := sys.modules.get("torch"):
        kwargs = details.get("kwargs") or {}
        original.is_traced |= isinstance(model, torch.jit.ScriptModule)
        original.program = model if hasattr(model, "graph_signature") else None
        if isinstance(model, torch.nn.Module) and (inputs or kwargs):
            original.example = Example(model, tuple(inputs or ()), kwargs)
        if earlier := example_of(model):
            original.example = earlier.on_inputs_of(original.example) if original.example else earlier
    _latest.append(original)
    return weakref.ref(original)


def forget(original: Original) -> None:
    if original in _latest:
        _latest.remove(original)


def example_of(captured: object) -> Example | None:
    example: Example | None = (registry.entry_of(captured) or registry.Entry()).example
    return example


def note_example(captured: object, example: Example | None) -> None:
    """Keeps the model from which a graph was captured for as long as that graph lives."""
    entry = registry.entry_of(captured) or registry.Entry()
    registry.remember(captured, replace(entry, example=example))
