"""Windows, which has no fork and no signals, and whose Python has no Unix sockets."""

from __future__ import annotations

import errno
import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .._base.own_imports import own_imports
from .base import SOCKET_VARIABLE, Channel, Group, Launch, Memory, System

assert sys.platform == "win32"

import _winapi  # noqa: E402
import msvcrt  # noqa: E402

if TYPE_CHECKING:
    from pathlib import Path
    from socket import socket
    from subprocess import Popen

# The exit codes with which Windows ends a process, by their names in <ntstatus.h>.
_STATUS_NAMES = {
    0x80000003: "STATUS_BREAKPOINT",
    0xC0000005: "STATUS_ACCESS_VIOLATION",
    0xC0000006: "STATUS_IN_PAGE_ERROR",
    0xC0000017: "STATUS_NO_MEMORY",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION",
    0xC000008E: "STATUS_FLOAT_DIVIDE_BY_ZERO",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO",
    0xC0000095: "STATUS_INTEGER_OVERFLOW",
    0xC0000096: "STATUS_PRIVILEGED_INSTRUCTION",
    0xC00000FD: "STATUS_STACK_OVERFLOW",
    0xC0000135: "STATUS_DLL_NOT_FOUND",
    0xC0000139: "STATUS_ENTRYPOINT_NOT_FOUND",
    0xC000013A: "SIGINT",  # It is STATUS_CONTROL_C_EXIT, and the reports know Ctrl-C by the signal's name.
    0xC0000142: "STATUS_DLL_INIT_FAILED",
    0xC0000374: "STATUS_HEAP_CORRUPTION",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN",
    0xE06D7363: "STATUS_CPP_EH_EXCEPTION",
}
_ERROR_STATUSES = range(0xC0000000, 0xC1000000)
_TOKEN_BYTES = 16
_SECONDS_FOR_A_TOKEN = 2.0
_PROCESS_DUP_HANDLE = 0x40
# After the data of a line, a channel's file may have this mark and the number of a handle in the watcher's process.
HANDLE_MARK = b"\t"


class _FileChannel(Channel):
    """A file in the report folder. The address is the start of its path, and ends in the id of `run`."""

    def connect(self, address: str) -> None:
        self._watcher = int(address.rpartition("-")[2])
        # Windows soon gives a process's id to another.
        path = f"{address}-{os.getpid()}-{os.urandom(4).hex()}"
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_BINARY, 0o600)

    def write(self, data: bytes, attached: int | None) -> None:
        if attached is not None:
            watcher = _winapi.OpenProcess(_PROCESS_DUP_HANDLE, False, self._watcher)
            try:
                own, handle = _winapi.GetCurrentProcess(), msvcrt.get_osfhandle(attached)
                copy = _winapi.DuplicateHandle(own, handle, watcher, 0, False, _winapi.DUPLICATE_SAME_ACCESS)
            finally:
                _winapi.CloseHandle(watcher)
            data = data.removesuffix(b"\n") + HANDLE_MARK + b"%d\n" % copy
        os.write(self.descriptor, data)

    def can_attach(self, descriptor: int) -> bool:
        """The watcher writes and lets go a moment late. Until then, nobody could read a file whole or delete it."""
        return not stat.S_ISREG(os.fstat(descriptor).st_mode)


class Windows(System):
    name = "Windows"
    has_signals = False
    lacks = (
        "C and C++ frames in the stack of a crash or a hang",
        "the stacks of a live run, in `show --follow`",
        "the stack of a process that is ended from outside",
        "naming a Python that a launcher has kept from being traced",
        "starting Jaeger from its Docker image, where its release cannot be downloaded",
    )
    locks_open_files = True
    executable_suffix = ".exe"
    binary_flag = os.O_BINARY
    busy_error = PermissionError
    can_pin_locks = False

    def quote(self, word: str) -> str:
        """For cmd.exe, which expands `%NAME%` even inside quotes. A lent copy has no library for this."""
        if re.fullmatch(r"[\w+:./\\-]+", word):
            return word
        pieces = word.split("%") if word.count("%") > 1 else [word]
        # A program takes two quotes for one, and halves the backslashes before a quote.
        escaped = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", piece).replace('"', '""') for piece in pieces)
        return "^%".join(piece and f'"{piece}"' for piece in escaped) or '""'

    def in_folder(self, folder: str, command: str) -> str:
        """`cd` would stay on the current drive."""
        return f"pushd {self.quote(folder)} && {command}"

    def setting_variable(self, name: str, value: str) -> str:
        return f"set {self.quote(f'{name}={value}')}"

    def turn_colours_on(self, descriptor: int) -> bool:
        from .windows_api import turn_ansi_codes_on

        return turn_ansi_codes_on(msvcrt.get_osfhandle(descriptor))

    def memory(self, pid: int | None = None) -> Memory | None:
        from .windows_api import memory_of

        return memory_of(_winapi.GetCurrentProcess()) if pid is None else None

    def available_memory(self) -> int | None:
        from .windows_api import available_memory

        return available_memory()

    def lock(self, descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def probe_lock(self, descriptor: int) -> None:
        from .windows_api import can_lock_shared

        if not can_lock_shared(msvcrt.get_osfhandle(descriptor)):
            raise PermissionError(errno.EACCES, "the file is locked")

    def unlock(self, descriptor: int) -> None:
        os.lseek(descriptor, 0, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

    def fatal_name(self, status: int) -> str | None:
        return _STATUS_NAMES.get(status) or (f"status 0x{status:08X}" if status in _ERROR_STATUSES else None)

    def enable_faulthandler(self, enable: Callable[[], None], disable: Callable[[], object], *, is_ours: bool) -> None:
        """faulthandler ends by raising the signal again, at which the C library exits with code 3."""
        from .windows_api import set_signal_handler

        disable()
        if signal.getsignal(signal.SIGABRT) is signal.SIG_DFL:
            set_signal_handler(signal.SIGABRT, aborts=is_ours)  # faulthandler calls the handler that it replaces.
        enable()
        for number in (signal.SIGFPE, signal.SIGILL) if is_ours else ():
            if signal.getsignal(number) is signal.SIG_DFL:
                set_signal_handler(number, aborts=False)  # The dump comes from the exception, before the signal.

    def disable_crash_reports(self) -> None:
        msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)

    def start_group(self, launch: Launch) -> Group:
        from .windows_api import Job

        job = Job()
        _start(launch, job.start)
        return job

    def start_detached(self, launch: Launch) -> None:
        with own_imports:
            import subprocess

        try:
            # Outside the job of `run`, it outlives a timeout for long enough to remove its files.
            process = _start(launch, subprocess.Popen, subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except PermissionError:
            process = _start(launch, subprocess.Popen)
        process.returncode = 0  # Python would else warn that it still runs.

    def inherited_socket(self) -> socket:
        with own_imports:
            import socket

        with open(msvcrt.open_osfhandle(int(os.environ.pop(SOCKET_VARIABLE)), os.O_RDONLY), "rb") as pipe:
            return socket.fromshare(pipe.read())

    def start_server(self, command: list[str], environment: Mapping[str, str], log: Path) -> int:
        with own_imports:
            import subprocess

        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        with log.open("wb") as file:
            streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            server = subprocess.Popen(command, env=environment, cwd=log.parent, creationflags=flags, **streams)
        server.returncode = 0
        return server.pid

    def stop_server(self, pid: int, *, by_force: bool) -> None:
        """The polite way is Ctrl-Break, which only a process that is attached to the server's console can send."""
        with own_imports:
            import subprocess

        if not by_force:
            program = (
                "import ctypes; k = ctypes.windll.kernel32; k.FreeConsole(); "
                f"raise SystemExit(not (k.AttachConsole({pid:d}) and k.GenerateConsoleCtrlEvent(1, {pid:d})))"
            )
            command = [sys.executable, "-I", "-c", program]
            if subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode != 1:
                return
        with suppress(OSError):
            os.kill(pid, signal.SIGTERM)  # This is TerminateProcess.

    def listen_at(self, path: str) -> socket:
        """Any user can connect to a port on loopback, so the file also has a token that `accept` asks for."""
        with own_imports:
            import socket

        listener = socket.create_server(("127.0.0.1", 0))
        try:
            with open(path, "xb") as file:
                file.write(os.urandom(_TOKEN_BYTES) + b"%d" % listener.getsockname()[1])
        except OSError:
            listener.close()
            raise
        return listener

    def accept(self, listener: socket, path: str) -> socket | None:
        with own_imports:
            import hmac

        connection = listener.accept()[0]
        with suppress(OSError), open(path, "rb") as file:
            connection.settimeout(_SECONDS_FOR_A_TOKEN)
            if hmac.compare_digest(connection.recv(_TOKEN_BYTES), file.read(_TOKEN_BYTES)):
                connection.settimeout(None)
                return connection
        connection.close()
        return None

    def connect_to(self, path: str, seconds: float) -> socket:
        with own_imports:
            import socket

        with open(path, "rb") as file:
            token, port = file.read(_TOKEN_BYTES), file.read()
        connection = socket.create_connection(("127.0.0.1", int(port or 0)), seconds)
        connection.sendall(token)
        return connection

    def channel_to_watcher(self) -> Channel:
        return _FileChannel()


def _start(launch: Launch, popen: Callable[..., Popen[bytes]], flags: int = 0) -> Popen[bytes]:
    """A socket is shared with one process by its id, and what that gives goes to the process through a pipe."""
    with own_imports:
        import subprocess

    readable, writable = os.pipe()
    with open(readable, "rb"), open(writable, "wb") as pipe:
        os.set_inheritable(readable, True)
        handle = msvcrt.get_osfhandle(readable)
        # The `python.exe` of a virtual environment would start the real one in just this way, but under another id.
        python = getattr(sys, "_base_executable", sys.executable)
        launcher = {"__PYVENV_LAUNCHER__": sys.executable} if python != sys.executable else {}
        process = popen(
            [python, *launch.arguments],
            env={**launch.environment, **launcher, SOCKET_VARIABLE: str(handle)},
            cwd=launch.folder,
            stdin=launch.stdin,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]}),
            creationflags=subprocess.CREATE_NO_WINDOW | flags,
        )
        pipe.write(launch.connection.share(process.pid))
    return process
