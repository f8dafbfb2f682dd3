"""Chooses which of the program's own runs of an artifact are compared, and copies their inputs and outputs."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from ..._values.leaves import named_leaves

# The first few runs with new data are compared, and as many again with new shapes.
_MAX_RUNS = 8
_MAX_RUNS_LOOKED_AT = 256

NamedArrays = list[tuple[str | None, Any]]


class Runs:
    """Those of one artifact."""

    def __init__(self) -> None:
        self.are_skipped = False
        self.weights_among_inputs = 0  # The program passes this many weights behind a run's inputs.
        self._digests: set[bytes] = set()
        self._shapes: set[str] = set()
        self._count = 0

    def copy_of_inputs(self, inputs: Any) -> NamedArrays | None:
        """None if this run is not to be compared."""
        self._count += 1
        if self.are_skipped or self._count > _MAX_RUNS_LOOKED_AT or len(self._digests) >= 2 * _MAX_RUNS:
            return None
        named = [each for each in named_leaves(inputs) if hasattr(each[1], "shape")]
        named = named[: -self.weights_among_inputs or None]
        shapes = str([each.shape for _, each in named])
        if len(self._digests) >= _MAX_RUNS and shapes in self._shapes:
            return None
        self._shapes.add(shapes)
        arrays = [(name, as_arrays(each)) for name, each in named]
        return (
            arrays
            if all(each is not None for _, each in arrays) and self.is_new([each for _, each in arrays])
            else None
        )

    def is_new(self, inputs: Sequence[Any]) -> bool:
        """Whether no earlier run has had these inputs."""
        digest = hashlib.sha256()
        for array in map(as_arrays, inputs):
            digest.update(b"" if array is None else repr(array.shape).encode() + array.tobytes())
        count = len(self._digests)
        self._digests.add(digest.digest())
        return len(self._digests) > count


def as_arrays(value: Any) -> Any:
    """The same lists and dictionaries, with a NumPy array for each tensor. Any program with tensors has NumPy."""
    from .reference import as_array

    if isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: as_arrays(each) for key, each in value.items()}
    if isinstance(value, Mapping | Sequence) and not isinstance(value, str | bytes):
        return list(map(as_arrays, value.values() if isinstance(value, Mapping) else value))
    return as_array(value)
