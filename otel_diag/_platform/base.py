"""The interface that each platform implements."""

# Annotations are not postponed here: for a NamedTuple, compiling them would slow `import otel_diag` by a tenth.

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path
    from socket import socket

# A process that `start_group` or `start_detached` has started finds its socket through this variable.
SOCKET_VARIABLE = "_OTEL_DIAG_SOCKET"


class Memory(NamedTuple):
    """A process's resident size in bytes, now and at its highest."""

    now: int
    peak: int

    def growth_since(self, earlier: "Memory") -> int:
        """By how much the process grew. A new peak counts, even if that memory has been freed again."""
        highest = self.peak if self.peak > earlier.peak else self.now
        return max(highest - earlier.now, 0)


class Launch:
    """How to start this Python for work of our own. It prints nothing, and inherits only `stdin` and `connection`."""

    def __init__(
        self, arguments: Sequence[str], environment: Mapping[str, str], folder: str, stdin: "IO[bytes]", end: "socket"
    ) -> None:
        self.arguments = arguments
        self.environment = environment
        self.folder = folder
        self.stdin = stdin
        self.connection = end


class Group:
    """A process that we have started, with all that it starts."""

    def cpu_time(self) -> int:
        """A number that changes for as long as the group uses the CPU."""
        raise NotImplementedError

    def end(self) -> int:
        """Kills the group, and returns the exit status of its first process."""
        raise NotImplementedError


class Channel:
    """The way from a traced Python to the watcher of `run`, for our messages and for faulthandler's dump."""

    descriptor = -1

    def connect(self, address: str) -> None:
        """Sets `descriptor`. In a forked child, the new channel takes the place of the parent's."""
        raise NotImplementedError

    def write(self, data: bytes, attached: int | None) -> None:
        """Writes one line, and gives the watcher a copy of the descriptor `attached`. Raises OSError."""
        raise NotImplementedError

    def can_attach(self, descriptor: int) -> bool:
        """Whether the watcher can hold a copy of that descriptor without the program noticing."""
        return True


class System:
    """An operating system. An exit status is a process's exit code, or minus the signal that killed it."""

    name: str
    has_signals: bool
    can_fork = False  # A fork of any program can go on working without `exec`.
    lacks: Sequence[str] = ()  # What otel_diag cannot do here, in words for the user.
    can_read_native_stacks = False
    locks_open_files = False  # A file that one process has open or mapped cannot be replaced by another.
    executable_suffix = ""
    binary_flag = 0  # For `os.open`.

    # The program and the user's shell

    def own_command(self) -> list[str]:
        """The command that starts this Python again. `sys.orig_argv` may name one outside its virtual environment."""
        return [sys.executable, *sys.orig_argv[1:]]

    def quote(self, word: str) -> str:
        raise NotImplementedError

    def join(self, words: Iterable[str]) -> str:
        """A command that can be pasted into this platform's shell."""
        return " ".join(map(self.quote, words))

    def in_folder(self, folder: str, command: str) -> str:
        return f"cd {self.quote(folder)} && {command}"

    def setting_variable(self, name: str, value: str) -> str:
        return f"export {name}={self.quote(value)}"

    def has_display(self) -> bool:
        return True

    def turn_colours_on(self, descriptor: int) -> bool:
        """Whether the terminal there takes ANSI codes."""
        return True

    def docker_user(self) -> str | None:
        """The ids under which a container can write to this user's files. None if it cannot have the same paths."""
        return None

    # Memory

    def memory(self, pid: int | None = None) -> Memory | None:
        """That of this process by default. None if the process has ended, or the system does not say."""
        return None

    def available_memory(self) -> int | None:
        """The bytes that this process can still take. None if the system does not say."""
        return None

    def hold_reserve(self) -> None:
        """Sets aside some room, in which a process that has met its limit can still say so."""

    def release_reserve(self) -> None:
        """Needs no memory."""

    def return_large_blocks(self) -> None:
        """Has the allocator give the memory of a freed model back to the system."""

    # File locks, which the system releases when their holder dies

    busy_error: type[OSError]  # The next two methods raise this if another process holds the lock.
    can_pin_locks: bool  # A mapping of the file holds its lock after the descriptor has been closed.

    def lock(self, descriptor: int) -> None:
        raise NotImplementedError

    def probe_lock(self, descriptor: int) -> None:
        """Two processes that probe at once do not take each other for the holder."""
        raise NotImplementedError

    def unlock(self, descriptor: int) -> None:
        raise NotImplementedError

    # Other processes

    def fatal_name(self, status: int) -> str | None:
        """The signal or the system's exception that an exit status stands for. None for an ordinary exit code."""
        raise NotImplementedError

    def enable_faulthandler(
        self, enable: "Callable[[], None]", disable: "Callable[[], object]", *, is_ours: bool
    ) -> None:
        """If it is only for us, a crash must keep the exit status that it has without faulthandler."""
        enable()

    def disable_crash_reports(self) -> None:
        """For a helper, whose crash is an expected result, and whose core file would hold the weights."""
        raise NotImplementedError

    def start_group(self, launch: Launch) -> Group:
        raise NotImplementedError

    def start_detached(self, launch: Launch) -> None:
        """Starts a process that the program cannot wait for, and that Ctrl-C does not reach."""
        raise NotImplementedError

    def inherited_socket(self) -> "socket":
        """The `connection` of the launch that has started this process."""
        raise NotImplementedError

    def start_server(self, command: list[str], environment: Mapping[str, str], log: "Path") -> int:
        """Starts a process that outlives this one and its terminal, and returns its id."""
        raise NotImplementedError

    def stop_server(self, pid: int, *, by_force: bool) -> None:
        raise NotImplementedError

    def reap(self, pid: int) -> None:
        """Leaves no zombie of a process that has ended, if it is our child."""

    def bind_as_server(self, probe: "socket", port: int) -> None:
        """Binds to a port on loopback with the options that a server sets."""
        probe.bind(("127.0.0.1", port))

    # Connections between the processes of one user

    def listen_at(self, path: str) -> "socket":
        """Makes a file at `path`, which must be in a private folder."""
        raise NotImplementedError

    def accept(self, listener: "socket", path: str) -> "socket | None":
        """None if the one who has connected could not read `path`."""
        return listener.accept()[0]

    def connect_to(self, path: str, seconds: float) -> "socket":
        raise NotImplementedError

    def channel_to_watcher(self) -> Channel:
        raise NotImplementedError
