"""Remembers which conversion made each artifact: an object, a file or some bytes.

An artifact is recognised by its identity or by a hash of its content, and never by a name or a size alone.
"""

from __future__ import annotations

import hashlib
import os
import stat
import weakref
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from .._base.guard import reraise_signal_exception
from .._graph.onnx_graph import graph_digest
from .._journal.exports import digest_of
from .._values.static import derives_from

# A server that converts for ever must not grow. A file has two keys.
_MAX_KEYS = 2048
_MAX_KEYS_WITH_NODES = 128


@dataclass
class Entry:
    """What is known of one artifact."""

    conversion: Any = None  # The `Conversion` that made the artifact.
    is_taken: bool = False  # A later call has continued that conversion. Another such call begins its own.
    file: str | None = None  # The file from which the artifact was loaded.
    replay: Any = None  # The `Replay` that makes the artifact again.
    has_run: bool = False
    example: Any = None  # The `Example` from which a graph was captured. It is kept only for a verification.


@dataclass(frozen=True)
class Identity:
    """Stands for an artifact by a hashable part of it, for a tool that makes a new Python object at each access."""

    part: Hashable


class Content:
    """A file to which a tool can write an artifact, so that the artifact's bytes are recognised without a copy."""

    def __init__(self) -> None:
        self._size = 0
        self._digest = hashlib.sha256()

    def write(self, data: bytes) -> None:
        self._size += memoryview(data).nbytes
        self._digest.update(data)


# The entries of objects are keyed by their ids, since a tool's object need not be hashable.
_by_object: dict[int, Entry] = {}
_by_key: dict[tuple[Any, ...], Entry] = {}


def entry_of(artifact: object) -> Entry | None:
    if entry := _by_object.get(id(artifact)):
        return entry
    sizes = {key[1] for key in list(_by_key) if key[0] == "content"}
    return next(filter(None, map(_by_key.get, _keys_of(artifact, sizes))), None) if _by_key else None


def remember(artifact: object, entry: Entry, *, by_content: bool = True) -> None:
    keys = list(_keys_of(artifact, None if by_content else set()))
    for key in keys:
        if key[0] == "path" and len(keys) > 1:
            break  # The file exists, and another file may take its name.
        _by_key.pop(key, None)  # This moves the key to the newest end.
        _by_key[key] = entry
    if keys:
        large = [
            key
            for key, each in list(_by_key.items())
            if each.replay or (each.conversion and each.conversion._holds_nodes())
        ]
        for oldest in (*list(_by_key)[:-_MAX_KEYS], *large[:-_MAX_KEYS_WITH_NODES]):
            _by_key.pop(oldest, None)
    else:
        # Without a weak reference we could not tell when the object's id passes to another object.
        with suppress(TypeError):
            if id(artifact) not in _by_object:
                weakref.finalize(artifact, _by_object.pop, id(artifact), None).atexit = False
            _by_object[id(artifact)] = entry


def pass_on(source: object, result: object) -> None:
    """Says that `result` is another form of the artifact `source`, as after loading or saving."""
    entry = entry_of(source) or Entry()
    if isinstance(source, str | os.PathLike):
        remember(result, replace(entry, file=os.path.abspath(os.fsdecode(source))))
    elif entry.conversion is not None or entry.replay is not None or entry.example is not None:
        remember(result, replace(entry, has_run=False) if entry.has_run else entry)


def file_of(model: object) -> str | None:
    """The path from which `pass_on` has led to a model."""
    return (entry_of(model) or Entry()).file


def _keys_of(artifact: object, sizes: set[int] | None) -> Iterator[tuple[Any, ...]]:
    """The keys of an artifact that takes no weak reference. To save time, only content of these sizes is hashed."""
    if isinstance(artifact, Identity):
        yield "part", artifact
    elif isinstance(artifact, Content):
        yield "content", artifact._size, artifact._digest.hexdigest()
    elif isinstance(artifact, bytes | bytearray):
        if sizes is None or len(artifact) in sizes:
            yield "content", len(artifact), hashlib.sha256(artifact).hexdigest()
    elif isinstance(artifact, str | os.PathLike):
        yield from _keys_of_path(os.fsdecode(artifact), sizes)
    elif derives_from(type(artifact), "onnx", "ModelProto"):
        is_new = all(key[:2] != ("proto", id(artifact)) for key in list(_by_key))
        if sizes is None or not is_new:
            yield "proto", id(artifact), graph_digest(artifact)


def _keys_of_path(path: str, sizes: set[int] | None) -> Iterator[tuple[Any, ...]]:
    try:
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            yield "file", status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
            if sizes is None or status.st_size in sizes:
                yield "content", status.st_size, digest_of(path)
    except (OSError, ValueError):
        reraise_signal_exception()
    yield "path", os.path.abspath(path)  # A folder, or a file that was named before it was written.
