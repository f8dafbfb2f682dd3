"""What it takes to repeat a conversion: the converter, the source model, and the program's own calls and options."""

from __future__ import annotations

import dataclasses
import enum
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from .._codec import replace
from .._graph.fx_recipes import NoRecipe, plain_argument
from .._graph.node import Node
from .._journal.recipes import Argument, Entries, Items, Recipe, RecordedStage, ToolObject
from .._source.locations import TOOLS
from .._source.signature import Signature
from .._values.capture import Capture
from .sources.onnx_source import ONNX_FORMS
from .sources.source import Source


class Stage(NamedTuple):
    """One of the program's calls of a converter, without the model."""

    name: str
    options: Mapping[str, Any]

    def without(self, *names: str) -> Stage:
        return Stage(self.name, {name: value for name, value in self.options.items() if name not in names})


class Replay(NamedTuple):
    """A conversion as far as it has got. It keeps no model alive."""

    converter: Any  # A `Converter`.
    source: Source
    stages: Sequence[Stage]
    verified: list[Any]  # The `Artifact` that these stages gave, once it has a verdict.
    runs: bool = False  # The converted model is being run.
    run_inputs: Any = None  # None if they are not known.
    job: Any = None  # The `Job` that `run --fix` has for these stages.

    @property
    def stage(self) -> str:
        return "run" if self.runs else "convert"

    def completed(self, recipe: Recipe, failure: Signature | None, capture: Capture) -> Recipe | None:
        """The recipe for some nodes, with what this conversion did to them. None if no script can do that."""
        if not hasattr(self.converter, "stages_for_script") or bool(recipe.model) != (self.source.form in ONNX_FORMS):
            return None
        stages, left_out = [], []
        for stage in self.converter.stages_for_script(self.stages):
            options = {}
            for name, value in stage.options.items():
                with suppress(NoRecipe):
                    options[name] = plain_argument(value, _as_data)
                if name not in options or _has_secret(name, options[name], capture):
                    options.pop(name, None)
                    left_out.append(name)
            stages.append(RecordedStage(stage.name, options))
        known = {"converter": self.converter.name, "form": self.source.form, "file": self.source.file}
        return replace(recipe, stages=stages, left_out=left_out, failure=failure, **known)


current_replay: ContextVar[Replay | None] = ContextVar("otel_diag.replay", default=None)
# The nodes to which the clues of the latest failure led. Trials try them first.
latest_suspects: deque[Node] = deque(maxlen=256)


def _has_secret(name: str, option: Argument, capture: Capture) -> bool:
    if isinstance(option, Items):
        # A list of two may be a name with its value.
        names = [name, *(each if isinstance(each, str) else name for each in option.items)]
        return any(
            _has_secret(key, each, capture)
            for each, before in zip(option.items, names, strict=False)
            for key in (name, before)
        )
    entries = (
        option.entries if isinstance(option, Entries) else option.arguments if isinstance(option, ToolObject) else None
    )
    if entries:
        return any(_has_secret(key, each, capture) for inner, each in entries.items() for key in (name, inner))
    return capture.redactor.hides(name, option) or (isinstance(option, str) and capture.text(option) != option)


def _as_data(value: Any) -> Argument:
    cls = type(value)
    if isinstance(value, ToolObject):
        return value
    if isinstance(value, dict) and all(type(key) is str for key in value):
        return Entries({key: plain_argument(each, _as_data) for key, each in value.items()})
    module = cls.__module__.split(".")
    if module[0] not in TOOLS or hasattr(value, "shape") or not cls.__qualname__.isidentifier():
        raise NoRecipe
    if isinstance(value, enum.Enum) or hasattr(cls, "__members__"):
        return ToolObject(module, [cls.__name__, value.name])
    arguments = {}
    for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        given = getattr(value, field.name)
        if field.init and type(given) in (bool, int, float, str) and given != default:
            with suppress(NoRecipe):
                arguments[field.name] = plain_argument(given)
    return ToolObject(module, [cls.__name__], arguments)
