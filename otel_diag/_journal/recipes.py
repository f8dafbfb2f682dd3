"""What failed nodes keep, so that `otel-diag repro` can make the same calls again. It is data, and never code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Literal

from .._codec import DecodeError, Meta, Struct, from_json, to_json
from .._source.signature import Signature

# A longer recipe holds more than small constants, and is not kept.
_MAX_BYTES = 32 << 10

Name = Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")]
Size = Annotated[int, Meta(ge=0)]


class Tensor(Struct, tag="tensor", omit_defaults=True):
    """An input or a weight, without its data."""

    name: str
    shape: list[Size]
    dtype: Name
    strides: list[Size] = []  # Only for a tensor that is not contiguous.
    dynamic_axes: list[Size] = []
    run_shape: list[Size] = []  # Only if the converted model was run with another shape.
    is_weight: bool = False
    requires_grad: bool = False


class Result(Struct, tag="result"):
    """What an earlier call of the recipe gave."""

    name: str


class TorchName(Struct, tag="torch"):
    """A dtype, a layout or a memory format, as in `torch.float32`."""

    name: Name


class Number(Struct, tag="number"):
    """A number that JSON cannot hold, as Python's `complex` reads it."""

    text: str
    is_complex: bool = False


class Items(Struct, tag="list"):
    items: list[Argument]


class Entries(Struct, tag="dict"):
    entries: dict[str, Argument]


class ToolObject(Struct, tag="object"):
    """An option that is a member of one of the tool's enums, or with `arguments` an instance of one of its classes."""

    module: list[Name]
    name: list[Name]
    arguments: dict[Name, Argument] | None = None


Argument = Tensor | Result | TorchName | Number | Items | Entries | ToolObject | bool | int | float | str | None


class Call(Struct, omit_defaults=True):
    """One call of an operator of torch, or of Python's module `operator`."""

    name: str
    target: list[Name]  # The operator's namespace, its name and its overload.
    args: list[Argument] = []
    kwargs: dict[Name, Argument] = {}
    schema: str = ""  # Only for an operator that torch does not have itself.
    results: list[Tensor] = []  # Likewise.


class RecordedStage(Struct):
    """One of the program's calls of the converter."""

    name: Name
    options: dict[Name, Argument] = {}


class Recipe(Struct, omit_defaults=True):
    """A few nodes, with all that a script needs to convert them as the program did."""

    calls: list[Call] = []
    outputs: list[str] = []  # The names of the calls whose results the model returns.
    model: bytes = b""  # For ONNX nodes, this stands in for `calls`: a model of those nodes alone.
    inputs: list[Tensor] = []  # That model's inputs and weights.

    converter: str = ""  # The name of a built-in integration.
    form: str = "module"  # How the model was given to the converter.
    stages: list[RecordedStage] = []
    left_out: list[str] = []  # The options that could not be kept as data.
    failure: Signature | None = None
    tolerance: float | None = None  # Only for wrong numbers.
    python: str = ""  # The key under which this machine remembers the Python that ran the nodes.
    file: str = ""  # The ONNX file of the whole model, from which the real inputs can be computed.

    @property
    def tensors(self) -> list[Tensor]:
        """Each input and weight once, in order."""
        return self.inputs or _tensors_in(each for call in self.calls for each in (*call.args, *call.kwargs.values()))

    @property
    def runs(self) -> bool:
        """Whether the failure came when the converted model ran."""
        if self.failure is None:  # The stage is not recorded, and onnxruntime's script always runs its model.
            return self.converter == "onnxruntime"
        return self.failure.stage == "run"


class _SingleNodeRecipe(Struct):
    """The recipe that release 0.2.0 recorded."""

    action: Literal["export", "export_torchscript", "compare", "compile", "run", "check"]
    args: list[Argument] = []
    kwargs: dict[Name, Argument] = {}
    python: str = ""
    file: str = ""
    target: list[Name] = []
    opset: int | None = None
    tolerance: float | None = None
    schema: str = ""
    results: list[Tensor] = []
    has_custom_translation: bool = False
    model: bytes = b""

    def migrated(self) -> Recipe:
        recipe = Recipe(model=self.model, python=self.python, file=self.file)
        if self.action in ("run", "check"):
            recipe.inputs = _tensors_in(self.args)
            recipe.converter = "onnxruntime" if self.action == "run" else "onnx"
            recipe.stages = [RecordedStage("check_model", {"full_check": True})] if self.action == "check" else []
            return recipe
        recipe.calls = [Call("", self.target, self.args, self.kwargs, self.schema, self.results)]
        recipe.converter = "torch_compile" if self.action == "compile" else "torch_onnx"
        options: dict[str, Argument] = {"dynamo": self.action != "export_torchscript", "opset_version": self.opset}
        recipe.stages = [RecordedStage("compile") if self.action == "compile" else RecordedStage("export", options)]
        recipe.tolerance = (self.tolerance or 1e-4) if self.action == "compare" else None
        recipe.left_out = ["custom_translation_table"] if self.has_custom_translation else []
        return recipe


def without_path(text: str) -> str:
    """An op's text argument, unless that may be the path of a private file."""
    return "PATH" if "/" in text or "\\" in text else text


def as_text(recipe: Recipe) -> str | None:
    """None if it is too large."""
    data = to_json(recipe)
    return data.decode() if len(data) <= _MAX_BYTES else None


def from_text(text: str) -> Recipe:
    """Raises ValueError for anything that is not a valid recipe."""
    try:
        if "action" in from_json(text, type=dict[str, object]):
            return from_json(text, type=_SingleNodeRecipe).migrated()
        return from_json(text, type=Recipe)
    except (DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _tensors_in(arguments: Iterable[Argument]) -> list[Tensor]:
    found: dict[str, Tensor] = {}
    for argument in arguments:
        inner = _tensors_in(argument.items) if isinstance(argument, Items) else [argument]
        found |= {each.name: each for each in inner if isinstance(each, Tensor)}
    return list(found.values())
