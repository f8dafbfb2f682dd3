"""Servers that outlive the command that starts them."""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .._processes import birth_of, is_alive
from . import JaegerError

_START_SECONDS = 120
_STOP_SECONDS = 30
_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


def is_busy(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return True
    return False


@dataclass
class Server:
    name: str
    pid: int
    birth: str | None
    log: str

    @classmethod
    def start(cls, name: str, command: list[str], variables: Mapping[str, str], log: Path) -> Server:
        # A collector reads OTEL_ variables as settings for its own telemetry.
        environment = {key: value for key, value in os.environ.items() if not key.startswith("OTEL_")}
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        try:
            pid = os.posix_spawnp(command[0], command, {**environment, **variables}, file_actions=actions, setpgroup=0)
        except OSError as error:
            raise JaegerError(f"cannot start {command[0]}: {error.strerror}") from None
        return cls(name, pid, birth_of(pid), str(log))

    @property
    def running(self) -> bool:
        return is_alive(self.pid, self.birth)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not (ready() and self.running):
            if not self.running or time.monotonic() > deadline:
                lines = Path(self.log).read_text(errors="replace").splitlines()
                causes = [line for line in lines if "error" in line.lower()][-3:] or lines[-5:] or ["(empty)"]
                what = f"was not ready after {_START_SECONDS} s" if self.running else "exited while starting"
                raise JaegerError(
                    "\n  ".join([f"{self.name} {what}; from {self.log}:", *(line[:600] for line in causes)])
                )
            time.sleep(0.05)

    def stop(self) -> bool:
        """False if it was no longer running."""
        was_running = self.running
        for how in (signal.SIGTERM, signal.SIGKILL):
            deadline = time.monotonic() + _STOP_SECONDS
            if self.running:
                os.kill(self.pid, how)
            while self.running and time.monotonic() < deadline:
                time.sleep(0.02)
        try:
            os.waitpid(self.pid, os.WNOHANG)
        except ChildProcessError:
            pass  # An earlier command started it.
        return was_running
