"""Remembers which conversion made an object or a file, so that several calls on one model are one conversion."""

from __future__ import annotations

import os
import weakref
from dataclasses import dataclass

from .._values.conversion_names import ConversionStart


@dataclass
class _Trail:
    """The conversion that has led to an object."""

    begun: ConversionStart
    is_taken: bool = False  # A call has continued it. Another from the same object is a conversion of its own.


_MAX_FILES = 1000

# By the ids of the objects, since a tool's object need not be hashable.
_trails: dict[int, _Trail] = {}
_trails_of_files: dict[str, _Trail] = {}


def _trail_to(source: object) -> _Trail | None:
    if isinstance(source, str | os.PathLike):
        return _trails_of_files.get(os.path.realpath(source))
    return _trails.get(id(source))


def remember(result: object, begun: ConversionStart) -> None:
    _keep(result, _Trail(begun))


def pass_on(source: object, result: object) -> None:
    """For a call that gives another form of the same program."""
    if trail := _trail_to(source):
        _keep(result, trail)


def model_of(source: object) -> str | None:
    """The model's name, if a conversion has led to this object."""
    trail = _trail_to(source)
    return trail.begun.model if trail else None


def take(source: object) -> ConversionStart | None:
    """The conversion to continue, if there is one."""
    trail = _trail_to(source)
    if trail is None or trail.is_taken:
        return None
    trail.is_taken = True
    return trail.begun


def _keep(result: object, trail: _Trail) -> None:
    if isinstance(result, str | os.PathLike):
        if len(_trails_of_files) >= _MAX_FILES:
            _trails_of_files.clear()  # A server that converts for ever must not grow.
        _trails_of_files[os.path.realpath(result)] = trail
        return
    if id(result) not in _trails:
        try:
            weakref.finalize(result, _trails.pop, id(result), None).atexit = False
        except TypeError:
            return  # We could not tell when it is gone, and its id would pass to another object.
    _trails[id(result)] = trail
