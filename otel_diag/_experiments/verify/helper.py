"""The process that holds one original model as it was when it was converted, whatever the program does to it later."""

from __future__ import annotations

import os
from _thread import RLock
from contextlib import suppress
from typing import Any

from ..._base import lifecycle
from ..._codec import to_json
from ..._conversion.onnx_model import path_of
from ..._conversion.original import Original
from ..._conversion.replay import Replay
from ..._platform import system
from ..._tracing.state import tracing
from ..trials.helpers import is_memory_short, link_to
from ..trials.link import Gone, Link
from ..trials.messages import END_WORKER, Offer, Reply, Request
from .results import Subject
from .worker import VerifyWorker

# Each helper holds a copy of the program's memory.
_MAX_HELPERS = 6
_MAX_SECONDS_FOR_A_VERDICT = 3600.0

_running: list[Helper] = []


class Helper:
    """It lasts until the program ends, or until later conversions need the room."""

    problem = ""  # Why it could not be started.
    _link: Link | None = None
    note = ""  # How its copy of the artifact differs from the program's.

    def __init__(self, replay: Replay, original: Original, artifact: Any) -> None:
        self.onnx_original = os.path.basename(path_of(original.model) or "")
        self._pid = os.getpid()
        self._lock = RLock()
        while _running and (len(_running) >= _MAX_HELPERS or is_memory_short()):
            _running[0].close()
        try:
            self._link = link_to(VerifyWorker(replay, original, artifact), Offer())
        except Gone as problem:
            self.problem = str(problem)
            return
        if not (tracing.ensure_config().settings.forks or isinstance(artifact, str)):
            self.note = replay.converter._note_on_copy
        _running.append(self)
        lifecycle.call_at_exit(_close_all)

    @property
    def is_alive(self) -> bool:
        """A child of the program must not speak to its parent's helper."""
        return self._link is not None and self._pid == os.getpid()

    def ask(self, request: Request) -> Reply:
        request.seconds = request.seconds or _MAX_SECONDS_FOR_A_VERDICT
        if not self.is_alive:
            raise Gone
        with self._lock:
            if self._link is None:
                raise Gone
            return self._link.ask(request)

    def release_files(self) -> None:
        """Ends a worker that has a file open, where that would keep the program from replacing the file."""
        if system.locks_open_files and self._link is not None:
            with suppress(Gone):
                if self.ask(Request("holds files", subject=to_json(Subject("")).decode())).text:
                    self.ask(Request(END_WORKER))

    def close(self) -> None:
        with suppress(ValueError):
            _running.remove(self)
        if self.is_alive:
            with self._lock:
                link, self._link = self._link, None
                if link is not None:
                    link.hang_up()


def _close_all() -> None:
    for helper in list(_running):
        helper.close()
