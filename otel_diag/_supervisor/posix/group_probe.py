"""An idle process in our group. If a signal has reached it, then it went to the group, and so to the command.

Without fork this file is run as a script, so it imports nothing of ours.
"""

from __future__ import annotations

import os
import signal
import socket
import sys
import time


class GroupProbe:
    """Make it while the signals in question are blocked. It inherits that, so they stay pending there."""

    def __init__(self, *, forks: bool) -> None:
        self._socket, probes_socket = socket.socketpair()
        with probes_socket:
            if not forks:
                streams = [(os.POSIX_SPAWN_DUP2, probes_socket.fileno(), each) for each in (0, 1, 2)]
                os.posix_spawn(sys.executable, [sys.executable, "-I", "-S", __file__], os.environ, file_actions=streams)
            elif os.fork() == 0:
                try:
                    self._socket.close()
                    _answer(probes_socket)
                finally:
                    os._exit(0)

    def also_got(self, number: int) -> bool:
        time.sleep(0.01)  # The members of a group are signalled one after another.
        try:
            self._socket.send(bytes([number]))
            return self._socket.recv(1) == b"y"
        except OSError:
            return False


def _answer(connection: socket.socket) -> None:
    while question := connection.recv(1):
        number = question[0]
        got_it = number in signal.sigpending() and signal.sigwait({number})
        connection.send(b"y" if got_it else b"n")


if __name__ == "__main__":
    _answer(socket.socket(fileno=0))
