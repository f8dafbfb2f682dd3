"""Finds the tensors in a model's inputs or outputs, whichever tool they belong to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any


def named_leaves(value: Any, name: str | None = None) -> Iterator[tuple[str | None, Any]]:
    """Each tensor and each number in order, with its key if it is a value of a dictionary or a dataclass."""
    if isinstance(value, Mapping) or hasattr(value, "__dataclass_fields__"):
        for key, each in (value if isinstance(value, Mapping) else vars(value)).items():
            yield from named_leaves(each, key if type(key) is str else None)
    elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
        for each in value:
            yield from named_leaves(each)
    elif hasattr(value, "shape") or isinstance(value, int | float):
        yield name, value


def leaves_of(value: Any) -> list[Any]:
    return [each for _, each in named_leaves(value)]


def tensors_of(value: Any) -> tuple[Any, ...]:
    return tuple(each for each in leaves_of(value) if hasattr(each, "shape"))
