"""The connection to a helper."""

from __future__ import annotations

import socket
from contextlib import suppress

from ..._base.guard import reraise_signal_exception
from ..._codec import from_json, to_json
from .messages import Offer, Reply, Request

_SECONDS_TO_HANG_UP = 20.0


class Gone(Exception):
    """The helper has ended."""


class Link:
    """Making one waits for the helper's offer."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._replies = connection.makefile("rb")
        self._unanswered = 0
        try:
            self.offer: Offer = from_json(self._replies.readline(), type=Offer)
        except (OSError, ValueError):
            self.close()
            reraise_signal_exception()
            raise Gone from None

    def ask(self, request: Request) -> Reply:
        try:
            # A request that comes during a trial ends that trial, whose reply then comes first.
            data = to_json(request) + b"\n"
            try:
                self._connection.sendall(data)
            finally:
                self._unanswered += 1  # Ctrl-C is raised as the call returns, when the request has been sent.
            while self._unanswered:
                line = self._replies.readline()
                self._unanswered -= 1
            reply: Reply = from_json(line, type=Reply)
        except (OSError, ValueError):
            reraise_signal_exception()
            raise Gone from None
        return reply

    def hang_up(self) -> None:
        """Waits until the helper has ended its worker and removed its files."""
        with suppress(OSError, ValueError, KeyboardInterrupt):
            self._connection.shutdown(socket.SHUT_WR)
            self._connection.settimeout(_SECONDS_TO_HANG_UP)
            self._replies.read()
        self.close()

    def close(self) -> None:
        self._replies.close()
        self._connection.close()
