"""Starts and stops servers that outlive the command that starts them, and finds free ports for them."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._platform import system
from .._platform.processes import birth_of, is_alive
from . import JaegerError

_START_SECONDS = 120
_START_POLL_SECONDS = 0.05
_STOP_SECONDS = 30
_CONNECT_SECONDS = 1
_STOP_POLL_SECONDS = 0.02

# When a server fails to start, this much of the end of its log is quoted. Lines that mention an error are preferred.
_QUOTED_ERROR_LINES = 3
_QUOTED_OTHER_LINES = 5
_QUOTED_LINE_LENGTH = 600

# A port stays free until its server has started, so the system might offer the same one again meanwhile.
_ports_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _ports_handed_out:
            _ports_handed_out.add(port)
            return port


def is_busy(port: int) -> bool:
    with socket.socket() as probe:
        try:
            system.bind_as_server(probe, port)
        except OSError:
            return True
    # macOS lets us bind beside a server that listens on every interface.
    with socket.socket() as probe:
        probe.settimeout(_CONNECT_SECONDS)
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass
class Server:
    """A background process. The state file holds these fields, so that a later command can stop it."""

    name: str
    pid: int
    birth: str | None  # When it started, which tells it from a later process with the same id.
    log: str

    @classmethod
    def start(cls, name: str, command: list[str], variables: Mapping[str, str], log: Path) -> Server:
        """Starts the command in a process group of its own, with `variables` added and its output sent to `log`."""
        # A collector reads OTEL_ variables as settings for its own telemetry.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
        environment.update(variables)
        try:
            pid = system.start_server(command, environment, log)
        except OSError as error:
            raise JaegerError(f"cannot start {command[0]}: {error.strerror}") from None
        return cls(name, pid, birth_of(pid), str(log))

    @property
    def running(self) -> bool:
        return is_alive(self.pid, self.birth)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Waits for `ready` to hold. Raises `JaegerError` if the server exits first, or takes too long."""
        deadline = time.monotonic() + _START_SECONDS
        while not (ready() and self.running):
            if not self.running:
                raise self._start_error("exited while starting")
            if time.monotonic() > deadline:
                raise self._start_error(f"was not ready after {_START_SECONDS} s")
            time.sleep(_START_POLL_SECONDS)

    def _start_error(self, what_happened: str) -> JaegerError:
        lines = Path(self.log).read_text(errors="replace").splitlines()
        error_lines = [line for line in lines if "error" in line.lower()]
        quoted = error_lines[-_QUOTED_ERROR_LINES:] or lines[-_QUOTED_OTHER_LINES:] or ["(empty)"]
        message = [f"{self.name} {what_happened}; from {self.log}:"]
        message += [line[:_QUOTED_LINE_LENGTH] for line in quoted]
        return JaegerError("\n  ".join(message))

    def stop(self) -> bool:
        """Asks the server to end, and kills it if it does not. Returns False if it was no longer running."""
        was_running = self.running
        for by_force in (False, True):
            deadline = time.monotonic() + _STOP_SECONDS
            if self.running:
                system.stop_server(self.pid, by_force=by_force)
            while self.running and time.monotonic() < deadline:
                time.sleep(_STOP_POLL_SECONDS)
        system.reap(self.pid)
        return was_running
