"""Starts the helper process that has the program's model.

A helper is no child of the program's, holds none of its files open, and writes only to a temporary folder.
"""

from __future__ import annotations

import itertools
import os
import socket
from contextlib import suppress

from ..._platform import system
from ..._settings import handover
from ..._tracing.state import tracing
from .answers import note_no_trials
from .link import Gone, Link
from .messages import Offer
from .worker import Worker

_numbers = itertools.count()


def offer_to_run(worker: Worker, offer: Offer, kind: str = handover.TRIALS) -> str | None:
    """Leaves a helper that waits for `run`. Returns the path of its socket, whose removal dismisses the helper."""
    folder = os.environ.get(handover.FOLDER_VARIABLE, "")
    if not handover.is_run_alive(folder) or is_memory_short():
        return None
    path = os.path.join(folder, f"{kind}-{os.getpid()}-{next(_numbers)}")
    try:
        listener = system.listen_at(path)
    except OSError:
        return None  # The report folder belongs to another user.
    with listener:
        try:
            _start(worker, offer, listener, path)
        except Gone as reason:
            note_no_trials(str(reason))
            with suppress(OSError):
                os.unlink(path)
            return None
    return path


def link_to(worker: Worker, offer: Offer) -> Link:
    """Starts a helper for this process's own questions. Raises Gone if that fails."""
    ours, theirs = socket.socketpair()
    with theirs:
        ours.setblocking(True)  # The program may have set a default timeout.
        theirs.setblocking(True)
        try:
            _start(worker, offer, theirs, "")
        except BaseException:
            ours.close()
            raise
    return Link(ours)


def is_memory_short() -> bool:
    """Whether there is no room for a copy of this process."""
    available, memory = system.available_memory(), system.memory()
    return available is not None and memory is not None and available < memory.now


def _start(worker: Worker, offer: Offer, end: socket.socket, path: str) -> None:
    """`end` listens at `path`. With no path, it is connected to the one who asks."""
    config = tracing.ensure_config()
    offer.pid, offer.seconds = os.getpid(), config.settings.trial_time
    offer.opts_out_of_sending = config.opts_out_of_sending
    if config.settings.forks:
        from .forked import start
    else:
        from .spawned import start
    start(worker, offer, end, path)
