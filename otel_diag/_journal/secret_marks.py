"""Marks by which `bundle` recognises a secret that a process has hidden, in text from earlier or elsewhere.

A mark is the secret's length and a salted hash. The marks stay in the run's folder, and go into no bundle.
"""

from __future__ import annotations

import hashlib
from contextlib import suppress

from .._base.guard import reraise_signal_exception
from .._base.unpatched import open, os
from .folders import make_private_folder

# A shorter secret is likely to be a password, which could be guessed from its hash.
_SHORTEST_MARKED = 16
_MAX_FILE_BYTES = 8192
_FILE = "secret-marks"


def mark_of(secret: str, run_id: str) -> tuple[int, str]:
    return len(secret), hashlib.sha256(f"{run_id} {secret}".encode(errors="replace")).hexdigest()[:16]


def add(run: str, secret: str) -> None:
    if len(secret) < _SHORTEST_MARKED:
        return
    length, digest = mark_of(secret, os.path.basename(run))
    try:
        make_private_folder(run)
        with open(os.open(os.path.join(run, _FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
            if file.tell() < _MAX_FILE_BYTES:
                file.write(f"{length} {digest}\n".encode())
    except OSError:
        reraise_signal_exception()  # The journal itself warns of a disk that takes no more.


def read(run: str) -> set[tuple[int, str]]:
    lines = []
    with suppress(FileNotFoundError), open(os.path.join(run, _FILE), encoding="latin-1") as file:
        lines = [line.split() for line in file]
    return {(int(line[0]), line[1]) for line in lines if len(line) == 2 and line[0].isdecimal()}
