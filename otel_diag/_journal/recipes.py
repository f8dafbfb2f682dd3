"""What a failed node keeps, so that `otel-diag repro` can make the same call again. It is data, and never code."""

from __future__ import annotations

from typing import Annotated, Literal

from .._codec import DecodeError, Meta, Struct, from_json, to_json

# A longer recipe holds more than small constants, and is not kept.
_MAX_BYTES = 16 << 10

# What was done with the node: exported by either of torch's exporters, exported and compared, compiled, given to
# onnxruntime, or given to onnx's checker.
Action = Literal["export", "export_torchscript", "compare", "compile", "run", "check"]
Name = Annotated[str, Meta(pattern=r"\A[A-Za-z_][A-Za-z0-9_]*\Z")]
Size = Annotated[int, Meta(ge=0)]


class Tensor(Struct, tag="tensor"):
    """An input of the node, without its data."""

    name: str
    shape: list[Size]
    dtype: Name


class TorchName(Struct, tag="torch"):
    """A dtype, a layout or a memory format, as in `torch.float32`."""

    name: Name


class Number(Struct, tag="number"):
    """A number that JSON cannot hold, as Python's `complex` reads it."""

    text: str
    is_complex: bool = False


class Items(Struct, tag="list"):
    items: list[Argument]


Argument = Tensor | TorchName | Number | Items | bool | int | float | str | None


class Recipe(Struct, omit_defaults=True):
    """One node, with all that a script needs to call it."""

    action: Action
    args: list[Argument] = []
    kwargs: dict[Name, Argument] = {}
    python: str = ""  # The key under which this machine remembers the Python that ran the node.
    file: str = ""  # The ONNX file of the whole model, from which the node's real inputs can be computed.

    # These are for an operator of torch.
    target: list[Name] = []  # Its namespace, its name and its overload.
    opset: int | None = None
    tolerance: float | None = None
    schema: str = ""  # Only for an operator that torch does not have itself.
    results: list[Tensor] = []  # Likewise.
    has_custom_translation: bool = False

    # This is for an ONNX node: a model with that node alone.
    model: bytes = b""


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
        return from_json(text, type=Recipe)
    except (DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def tensors_in(arguments: list[Argument]) -> list[Tensor]:
    """Each tensor among the arguments once, in order."""
    found: dict[str, Tensor] = {}
    for argument in arguments:
        inner = tensors_in(argument.items) if isinstance(argument, Items) else [argument]
        found |= {each.name: each for each in inner if isinstance(each, Tensor)}
    return list(found.values())
