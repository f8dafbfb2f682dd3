"""What a run keeps about each ONNX file that it exported, so that a node of the file can be led back to the model.

A file from the TorchScript exporter has no lines in it, and later tools strip those of any other.
"""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections.abc import Iterator
from functools import lru_cache

from .._base.guard import reraise_signal_exception
from .._codec import DecodeError, Struct, from_json, to_json
from .._settings.table import runs_folder
from .._source.origin import Origin
from .folders import make_private_folder, names_in, replace_file

_FOLDER = "exports"


class ExportedNode(Struct, array_like=True):
    """A node of the ONNX file."""

    name: str
    op: str
    output: str  # The name of its first output.
    origin: int  # A position in the export's `origins`.
    lowered_from: str = ""  # The name of the node that has a span in the run.


class FixedDimension(Struct):
    """An axis of one of the file's inputs that was asked to be dynamic, and is not."""

    input: str
    axis: int
    message: str
    origin: Origin


class Export(Struct):
    """One export. `path` and the three fields after it are those of its file, if it was written to one."""

    nodes: list[ExportedNode]
    origins: list[Origin]
    fixed_dimensions: list[FixedDimension] = []
    path: str = ""
    size: int = 0
    modified: int = 0
    digest: str = ""
    project: str = ""  # As `this_project` gave it.
    run: str = ""
    graph_digest: str = ""  # As `onnx_graph.graph_digest` gave it. A file that is slow to parse has none.

    def has_written(self, path: str | None) -> bool:
        """Whether the file at this real path is still the one that the export wrote."""
        if path != self.path or not os.path.isfile(self.path):
            return False
        status = os.stat(self.path)
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)


def digest_of(path_or_content: str | bytes) -> str:
    """The hash by which a copy of an exported file is recognised."""
    if isinstance(path_or_content, bytes):
        return hashlib.sha256(path_or_content).hexdigest()
    status = os.stat(path_or_content)
    return _digest_of_file(os.path.abspath(path_or_content), status.st_ino, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _digest_of_file(path: str, *_version: int) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def this_project() -> str:
    """The working folder and the script's folder. Models from different projects are never taken for each other."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    return os.pathsep.join([os.getcwd(), os.path.dirname(os.path.abspath(script)) if script else ""])


def save(run: str, export: Export) -> None:
    folder = os.path.join(run, _FOLDER)
    make_private_folder(folder)
    replace_file(os.path.join(folder, f"{time.time_ns():016x}-{os.getpid()}.json"), to_json(export))


def exports_of(*runs: str) -> Iterator[Export]:
    """The exports of these runs, newest first. One that cannot be read is passed over."""
    folders = [os.path.join(run, _FOLDER) for run in runs]
    files = [(name, folder) for folder in folders for name in _readable_names(folder) if name.endswith(".json")]
    for name, folder in sorted(files, reverse=True):
        try:
            with open(os.path.join(folder, name), "rb") as file:
                export = from_json(file.read(), type=Export)
        except (OSError, DecodeError):
            reraise_signal_exception()
            continue
        if all(0 <= node.origin < len(export.origins) for node in export.nodes):
            yield export


def exports_in(folder: str) -> Iterator[Export]:
    """The exports of all the runs in a journal folder, newest first."""
    root = runs_folder(folder)
    return exports_of(*(os.path.join(root, name) for name in _readable_names(root)))


def _readable_names(folder: str) -> list[str]:
    try:
        return names_in(folder)
    except OSError:
        reraise_signal_exception()
        return []
