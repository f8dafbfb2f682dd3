"""Copies a worker of trials, with the program's model, to a Python that is no fork of the program.

The program's own files are not imported again, since that would repeat whatever they do. Their functions and classes
are copied instead. Installed packages are imported.

- `pickler.py` copies objects, and `torch_objects.py` those of torch that pickle cannot.
- `program.py` copies the state of the process: its imports, its patches of packages and its settings.
"""

from __future__ import annotations

import pickle
from typing import IO, Any

from . import program
from .pickler import Pickler

# A copy that is freed could remove what belongs to the program, as that of a temporary file would.
_kept_alive: list[pickle.Unpickler] = []


def write(file: IO[bytes], worker: Any) -> None:
    """Each part is applied as it is read, so their order matters."""
    pickler = Pickler(file)
    pickler.dump(program.Start())
    pickler.dump(program.changes_to_packages(pickler.is_users))
    worker = worker.portable()
    pickler.dump_whole(worker.indispensable())
    pickler.dump(worker)
    while namespaces := pickler.take_imported_namespaces():
        pickler.dump(namespaces)
    pickler.dump(program.End(worker))


def read(file: IO[bytes]) -> Any:
    _kept_alive.append(unpickler := pickle.Unpickler(file))
    while not isinstance(part := unpickler.load(), program.End):
        pass
    return part.worker
