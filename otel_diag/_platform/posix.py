"""What Linux, macOS and other POSIX systems have in common."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from .._base.own_imports import own_imports
from .base import SOCKET_VARIABLE, Channel, Group, Launch, System

if TYPE_CHECKING:
    from pathlib import Path
    from socket import socket
    from subprocess import Popen

# A program that closes our descriptor and opens a file of its own must not get the same number, and with it the dump.
_LOWEST_DESCRIPTOR = 900
_FEWEST_SPARE_DESCRIPTORS = 64
_SECONDS_TO_CONNECT = 1.0
_START_AND_LEAVE = "import os, sys; os.posix_spawn(sys.executable, [sys.executable, *sys.argv[1:]], os.environ)"


class ProcessGroup(Group):
    """`pid` is our child, and leads the group."""

    def __init__(self, pid: int, process: Popen[bytes] | None = None) -> None:
        self.pid = pid
        self._process = process

    def cpu_time(self) -> int:
        return time.monotonic_ns()

    def end(self) -> int:
        with suppress(OSError):
            os.killpg(self.pid, _signal.SIGKILL)
        return self._process.wait() if self._process else os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])


class SocketChannel(Channel):
    """`options` are those of the socket, each as its number and its value."""

    def __init__(self, *options: tuple[int, int]) -> None:
        self._options = options

    def connect(self, address: str) -> None:
        import _socket

        connection = _socket.socket(_socket.AF_UNIX)
        try:
            for option, value in self._options:
                connection.setsockopt(_socket.SOL_SOCKET, option, value)
            connection.settimeout(_SECONDS_TO_CONNECT)
            connection.connect(address)
            connection.setblocking(True)
            if self.descriptor < 0:
                lowest = min(_LOWEST_DESCRIPTOR, os.sysconf("SC_OPEN_MAX") - _FEWEST_SPARE_DESCRIPTORS)
                self.descriptor = fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, max(lowest, 3))
            else:
                os.dup2(connection.fileno(), self.descriptor, inheritable=False)
        finally:
            connection.close()

    def write(self, data: bytes, attached: int | None) -> None:
        import _socket

        rights = []
        if attached is not None:
            rights.append((_socket.SOL_SOCKET, _socket.SCM_RIGHTS, attached.to_bytes(4, sys.byteorder)))
        connection = _socket.socket(fileno=self.descriptor)
        try:
            connection.setblocking(True)  # The program may have set a default timeout, which applies to a new object.
            connection.sendmsg([data], rights, getattr(_socket, "MSG_NOSIGNAL", 0))
        finally:
            connection.detach()


class Posix(System):
    name = sys.platform
    has_signals = True
    lacks: Sequence[str] = (
        "C and C++ frames in the stack of a crash or a hang",
        "the stacks of a crashed process's other threads",
        "telling a kill for lack of memory from any other SIGKILL",
        "naming a Python that a launcher has kept from being traced",
    )
    busy_error = BlockingIOError
    can_pin_locks = True

    def quote(self, word: str) -> str:
        with own_imports:
            import shlex

        return shlex.quote(word)

    def has_display(self) -> bool:
        return any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))

    def docker_user(self) -> str:
        return f"{os.getuid()}:{os.getgid()}"

    def lock(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def probe_lock(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        self.unlock(descriptor)  # Closing would not do, if another thread has forked meanwhile.

    def unlock(self, descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def fatal_name(self, status: int) -> str | None:
        if status >= 0:
            return None
        with own_imports:
            import signal

        return signal.Signals(-status).name if -status in set(signal.Signals) else f"signal {-status}"

    def disable_crash_reports(self) -> None:
        with own_imports:
            import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def group_of(self, pid: int, process: Popen[bytes] | None = None) -> ProcessGroup:
        return ProcessGroup(pid, process)

    def start_group(self, launch: Launch) -> Group:
        process = _start(launch)
        return self.group_of(process.pid, process)

    def start_detached(self, launch: Launch) -> None:
        _start(launch, "-I", "-S", "-c", _START_AND_LEAVE).wait()

    def inherited_socket(self) -> socket:
        with own_imports:
            import socket

        return socket.socket(fileno=int(os.environ.pop(SOCKET_VARIABLE)))

    def start_server(self, command: list[str], environment: Mapping[str, str], log: Path) -> int:
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_OPEN, 1, str(log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        return os.posix_spawnp(command[0], command, environment, file_actions=actions, setpgroup=0)

    def stop_server(self, pid: int, *, by_force: bool) -> None:
        with suppress(ProcessLookupError):
            os.kill(pid, _signal.SIGKILL if by_force else _signal.SIGTERM)
            os.kill(pid, _signal.SIGCONT)  # A server that has been stopped cannot react otherwise.

    def reap(self, pid: int) -> None:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)

    def bind_as_server(self, probe: socket, port: int) -> None:
        """With this option, connections that are still closing do not make a port busy. On Windows, nothing would."""
        import _socket

        probe.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
        super().bind_as_server(probe, port)

    def listen_at(self, path: str) -> socket:
        with own_imports:
            import socket

        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(path)
            listener.listen(socket.SOMAXCONN)
        except OSError:
            listener.close()
            raise
        return listener

    def connect_to(self, path: str, seconds: float) -> socket:
        with own_imports:
            import socket

        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.settimeout(seconds)
            connection.connect(path)
        except OSError:
            connection.close()
            raise
        return connection

    def channel_to_watcher(self) -> Channel:
        return SocketChannel()


def _start(launch: Launch, *first_arguments: str) -> Popen[bytes]:
    with own_imports:
        import subprocess

    # The child's standard streams would replace a socket that has one of their numbers.
    descriptor = fcntl.fcntl(launch.connection, fcntl.F_DUPFD_CLOEXEC, 3)
    try:
        return subprocess.Popen(
            [sys.executable, *first_arguments, *launch.arguments],
            env={**launch.environment, SOCKET_VARIABLE: str(descriptor)},
            cwd=launch.folder,
            stdin=launch.stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[descriptor],
            start_new_session=True,
        )
    finally:
        os.close(descriptor)
